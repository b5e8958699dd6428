"""Lists informed by what users say they intend, and the trials that test them."""

from ldri_tf.intent.analysis import analyze
from ldri_tf.intent.assignment import assign
from ldri_tf.intent.feed import feed
from ldri_tf.intent.onboarding import onboard

__all__ = ["analyze", "assign", "feed", "onboard"]
