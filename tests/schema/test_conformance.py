import pytest

from benchmarks import conformance, data

pytestmark = pytest.mark.shared


def test_a_sample_of_real_schemas_is_no_worse_than_the_baseline():
    rows = data.real_schemas()[:: conformance.QUICK_STRIDE]
    assert conformance.regressions(conformance.measure_all(rows, jobs=1)) == []


def test_the_test_suite_is_no_worse_than_the_baseline():
    assert conformance.regressions(conformance.measure_all(data.test_suite(), jobs=1)) == []
