import pytest

from benchmarks import conformance, data

pytestmark = [pytest.mark.shared, pytest.mark.parametrize("mode", conformance.MODES)]


def test_a_sample_of_real_schemas_is_no_worse_than_the_baseline(mode):
    rows = data.real_schemas()[:: conformance.QUICK_STRIDE]
    assert conformance.regressions(conformance.measure_all(rows, jobs=1, mode=mode), mode) == []


def test_the_test_suite_is_no_worse_than_the_baseline(mode):
    assert conformance.regressions(conformance.measure_all(data.test_suite(), jobs=1, mode=mode), mode) == []
