"""Figures, and the HTML pages that hold them. `from ldri_tf.report import figures` loads matplotlib."""

from ldri_tf.report.findings import verdict
from ldri_tf.report.trial import interaction_plot

__all__ = ["figures", "interaction_plot", "verdict"]
