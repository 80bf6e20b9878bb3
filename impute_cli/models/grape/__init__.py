"""GRAPE (You, Ma, Ding, Kochenderfer and Leskovec): rows and columns as a bipartite graph."""
