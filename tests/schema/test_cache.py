import weakref

from gbnf import limits
from gbnf.schema.cache import RecentSchemas
from gbnf.support.caches import derived_cache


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


def test_what_is_kept_stays_within_the_budget_with_all_that_was_derived_from_it(monkeypatch):
    class Built:
        pass

    monkeypatch.setenv("GBNF_CACHE_MB", "1")
    recent, derive, alive = RecentSchemas(), derived_cache(32)(lambda built: built), weakref.WeakSet()
    size = 2**20 // limits.COMPILED_BYTES // 8
    for number in range(30):
        alive.add(derive(recent.get(str(number).ljust(size), "", Built)))
    assert 7 <= len(alive) <= 10
