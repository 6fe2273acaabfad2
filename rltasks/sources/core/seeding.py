"""Making reasoning-core's generators depend on a seed and nothing else. Runs in the workers.

Upstream reseeds from the operating system, keeps state between problems, reads the date and has wall-clock timeouts.
Its `generate_example` also sets an alarm, runs `git` and downloads a tokenizer, so rltasks calls `generate_entry`.
"""

import datetime
import decimal
import functools
import random
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from rltasks.task import stable_hash
from rltasks.utils.gc_pause import without_collections
from rltasks.workers import heartbeat

DECIMAL_DIGITS = 50  # upstream sets this for the whole process, on import
TODAY = datetime.date(2026, 1, 1)  # for dates that upstream draws relative to the day it runs
_DAYS_BACK = {"-1y": 365, "-18M": 548, "-2y": 730}
SMALL_INTEGRAND, SMALL_EXPRESSION = 3, 16  # operations

MEANINGS: dict[str, Any] = {}  # the fact or rule behind each sentence that a logic task wrote for the current problem


@functools.cache
def task_class(name: str) -> Any:
    from reasoning_core import DATASETS, template

    template._load_tokenizer = lambda: None
    with seeded(0):
        found = DATASETS[name]._resolved
        _repair(found.__module__.replace("logic_derivation", "logic_depth"))  # which writes its premises
        found()  # fills the caches that constructors use
    return found


@functools.cache
def _repair(module: str) -> None:
    if repair := _REPAIRS.get(module.rpartition(".")[2]):
        repair(sys.modules[module])


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make all randomness inside the block follow from `seed`, whatever ran before."""
    import numpy as np
    from faker import Faker

    seed_instance, seed_global, numpy_rng = random.Random.seed, random.seed, np.random.default_rng

    made: Counter[str] = Counter()

    def or_derived(value: Any, depth: int) -> Any:
        """Seed a new generator. Each module has its own counter, as some create generators only on first use."""
        if value is not None:
            return value
        made[caller := sys._getframe(depth).f_globals.get("__name__", "")] += 1
        return stable_hash(seed, caller, made[caller])

    MEANINGS.clear()
    seed_global(seed)
    np.random.seed(seed % 2**32)
    Faker.seed(seed)
    if "sympy" in sys.modules:
        from sympy.core import cache
        from sympy.core import random as sympy_random

        cache.clear_cache()
        sympy_random.seed(seed)
    with (
        decimal.localcontext(decimal.DefaultContext, prec=DECIMAL_DIGITS),
        patch.object(random, "seed", lambda a=None: seed_global(random.getrandbits(63) if a is None else a)),
        patch.object(random.Random, "seed", lambda self, a=None: seed_instance(self, or_derived(a, 3))),
        patch.object(np.random, "default_rng", lambda seed=None: numpy_rng(or_derived(seed, 2))),
    ):
        yield


@contextmanager
def fresh_solver() -> Iterator[None]:
    """Give z3 a new context, and pause garbage collection. Its results depend on which terms were freed when."""
    from z3 import z3

    with without_collections(), patch.object(z3, "_main_ctx", None):
        yield


def _fix_words(module: Any) -> None:
    """Redraw the vocabulary with a fixed seed. Upstream draws it on import, perhaps before any seeding."""
    module.fake.seed_instance(0)
    module.wordlist[:] = module.fake.words(nb=len(module.wordlist), unique=True)


def _fix_grammars(module: Any) -> None:
    """NLTK's parser gives up by the wall clock, so on a busy machine it raises. The worker's deadline is enough."""
    from nltk.parse import earleychart

    _fix_words(module)
    earleychart.perf_counter = lambda: 0.0


def _fix_tables(module: Any) -> None:
    """Make tables independent of today's date and of threads, and drop queries whose `ORDER BY` has a tie."""
    connect, sample_query = module.duckdb.connect, module.sample_query

    def untied_query(connection: Any, config: Any) -> tuple[Any, ...]:
        _, query, result, _ = found = sample_query(connection, config)
        if "ORDER BY" in query:
            head, limit, count = query.partition(" LIMIT ")
            for direction in ("ASC", "DESC"):
                keys = "".join(f", {column + 1} {direction}" for column in range(result.shape[1]))
                if not connection.execute(head + keys + limit + count).df().equals(result):
                    raise RuntimeError("The query has several right results.")
        return found

    def date_between(start: str, end: str = "today") -> datetime.date:
        return TODAY - datetime.timedelta(days=random.randint(0, _DAYS_BACK[start]))

    module._faker.date_between = date_between
    module.duckdb = SimpleNamespace(connect=lambda: connect(config={"threads": 1}))
    module.sample_query = untied_query
    # Some kinds of statistics question have their answer in a fixed column.
    display = module.make_statistics_display_dataframe
    module.make_statistics_display_dataframe = lambda table: display(table[random.sample(list(table), table.shape[1])])


def _extend_deadline(module: Any) -> None:
    """Restart the worker's deadline before listing all formulas of a degree, which is slow but done once."""
    candidate_pool = module.candidate_pool

    @functools.cache
    def pool(degree: int, max_cost: int) -> Any:
        heartbeat()
        return candidate_pool(degree, max_cost)

    module.candidate_pool = pool


def _cache_domains(module: Any) -> None:
    """Spelling out the numbers takes longer than making a problem. Generators shuffle the lists, so they get copies."""
    domains = functools.cache(module.make_domains)
    module.make_domains = lambda *args, **options: [list(domain) for domain in domains(*args, **options)]


def _keep_meanings(module: Any) -> None:
    """Record the logic behind each sentence, for the problem's key. The metadata has only the wording."""

    def kept(write: Any) -> Any:
        def write_and_keep(meaning: Any, *args: Any, **options: Any) -> Any:
            written = write(meaning, *args, **options)
            MEANINGS[(written if isinstance(written, str) else written[0]).removesuffix(".")] = meaning
            return written

        return write_and_keep

    module.atom_text, module.rule_text = kept(module.atom_text), kept(module.rule_text)


def _wait_for_z3(module: Any) -> None:
    module.Z3_TIMEOUT_MS = 3_600_000


def _limit_sympy_by_size(module: Any) -> None:
    """Limit sympy by an expression's size. Upstream's one-second limit depends on the machine's load."""
    import sympy
    from sympy.integrals.manualintegrate import manualintegrate

    def integrate(function: Any) -> Any:
        small = sympy.count_ops(function) <= SMALL_INTEGRAND
        return manualintegrate(function, module.x) if small else sympy.Integral(function, module.x)

    module._timed_integrate = integrate
    module._timed_simplify = lambda term: sympy.simplify(term) if sympy.count_ops(term) <= SMALL_EXPRESSION else term
    module._timed_summation = lambda term: sympy.summation(term, (module.k, 1, module.n))


_REPAIRS = {
    "grammar": _fix_grammars,
    "regex": _fix_words,
    "logic_depth": _keep_meanings,
    "table_qa": _fix_tables,
    "sequential_induction": _extend_deadline,
    "set_operations": _cache_domains,
    "coreference": _wait_for_z3,
    "math_inverse": _limit_sympy_by_size,
}
