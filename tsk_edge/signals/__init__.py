"""scikit-learn transformers from raw samples and spectra to named features. They are exported with the model."""

from tsk_edge.errors import needs_extra

with needs_extra("train"):
    from tsk_edge.signals.clips import Clips
    from tsk_edge.signals.lags import Lags
    from tsk_edge.signals.spectra import SNV, SavitzkyGolay
    from tsk_edge.signals.windows import Windows

__all__ = ["SNV", "Clips", "Lags", "SavitzkyGolay", "Windows"]
