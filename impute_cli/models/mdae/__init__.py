"""mDAE: a denoising autoencoder whose loss covers only the observed cells."""
