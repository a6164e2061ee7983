import gc

import pytest

from cratehouse.common.garbage import collection_paused


def test_collection_goes_on_only_after_the_outermost_pause_even_if_that_fails():
    with pytest.raises(KeyError), collection_paused():
        with collection_paused():
            pass
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()
