"""Draw results. Nothing here reads an archive.

Each `*_figure` function returns a Matplotlib figure, and `figures.save_figure` writes one to a
file. The modules `colors`, `dots` and `legends` decide what a plot shows, both for the figures and
for the web pages. Importing them does not import Matplotlib.
"""
