"""Whether a series' stations and channels behave as they did at the fit."""
