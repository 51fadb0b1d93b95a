from .metrics import epsilon_sparsity as epsilon_sparsity
from .metrics import snr as snr
