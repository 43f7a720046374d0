"""scikit-learn transformers from raw samples and spectra to named features. They are exported with the model."""

from tsk_edge.errors import needs_extra

with needs_extra("train"):
    from tsk_edge.signals.spectra import SNV, SavitzkyGolay
    from tsk_edge.signals.windows import Lags, Windows

__all__ = ["SNV", "Lags", "SavitzkyGolay", "Windows"]
