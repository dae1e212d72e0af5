"""Read the text and the lines of a drawn plot."""

from matplotlib.text import Text


def drawn_text(plot):
    figure = plot.draw()
    figure.draw_without_rendering()
    return [text.get_text() for text in figure.findobj(Text)]


def lines_of(plot):
    """For each panel, the points of its lines."""
    return [[line.get_xydata() for line in panel.lines] for panel in plot.draw().axes]
