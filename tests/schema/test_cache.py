from gbnf import limits
from gbnf.schema.cache import RecentSchemas


def test_schemas_that_are_used_together_are_built_once():
    recent, built, count = RecentSchemas(), [], limits.CACHED_SCHEMAS + 1

    def use_all():
        before = len(built)
        for number in range(count):
            recent.get({"const": number}, "", lambda: built.append(None))
        return len(built) - before

    assert [use_all(), use_all()] == [count, count]
    recent.reserve(count)
    assert [use_all(), use_all()] == [1, 0]
