import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real recordings."""
    folder = os.environ.get("SPARSEAUDIO_DATA")
    if not folder:
        pytest.skip("needs real audio: set SPARSEAUDIO_DATA to the data folder")
    return Path(folder)
