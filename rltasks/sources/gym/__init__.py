"""reasoning-gym's tasks. Only worker processes import reasoning_gym, which is slow and changes global state."""

import random
from collections.abc import Mapping
from typing import Any

from rltasks import workers
from rltasks.errors import ConfigError, TaskError, check_names
from rltasks.scoring.compare import same_answer
from rltasks.sources.gym.configs import Config, build, refuse_reserved, to_json
from rltasks.sources.gym.levels import ladder_of
from rltasks.task import Problem, Task

NAMES = "ab acre advanced_geometry aiw arc_1d arc_agi base_conversion basic_arithmetic bf binary_alternation binary_matrix bitwise_arithmetic boxnet caesar_cipher calendar_arithmetic chain_sum circuit_logic codeio coin_flip color_cube_rotation complex_arithmetic count_bits count_primes countdown course_schedule cryptarithm decimal_arithmetic decimal_chain_sum dice emoji_mystery family_relationships figlet_font fraction_simplification futoshiki game_of_life game_of_life_halting gcd graph_color group_anagrams gsm_symbolic intermediate_integration isomorphic_strings jugs kakurasu knight_swap knights_knaves largest_island lcm leg_counting letter_counting letter_jumble list_functions mahjong_puzzle manipulate_matrix maze mini_sudoku modulo_grid n_queens needle_haystack number_filtering number_format number_sequence number_sorting palindrome_generation palindrome_partitioning path_star polynomial_equations polynomial_multiplication pool_matrix power_function prime_factorization products propositional_logic puzzle24 quantum_lock ransom_note rearc rectangle_count rotate_matrix rotten_oranges rubiks_cube rush_hour self_reference sentence_reordering shortest_path simple_equations simple_geometry simple_integration sokoban spell_backward spiral_matrix string_insertion string_manipulation string_splitting string_synthesis sudoku survo syllogism time_intervals tower_of_hanoi tsumego word_ladder word_sequence_reversal word_sorting zebra_puzzles".split()


class GymTask(Task):
    scratch = True

    def __init__(self, name: str, configs: list[Config]) -> None:
        self.name, self.configs, self.levels = name, configs, len(configs)

    def prepare(self) -> None:
        import reasoning_gym  # noqa: F401
        self._datasets = {}

    def generate(self, rng: random.Random, level: int) -> Problem | None:
        return self.entry(self.configs[level], rng.getrandbits(31), 0)[0]

    def entry(self, config, seed, index):
        from reasoning_gym.factory import DATASETS

        if (key := repr(config)) not in self._datasets:
            self._datasets[key] = DATASETS[self.name][0](build(self.name, to_json(config)))
        dataset = self._datasets[key]
        dataset.seed = seed
        item = dataset[index]
        return Problem(item["question"], item["answer"]), to_json(item["metadata"])

    def score(self, answer, problem):
        return float(same_answer(answer, problem.answer or ""))

    quick_score = score


def names() -> list[str]:
    return list(NAMES)


def load(name: str, ladder: bool, *, config: Mapping[str, Any] | None = None) -> GymTask:
    task = load_scorer(name)
    if not ladder and not config:
        return task
    refuse_reserved(name, config or {})
    (configs,) = workers.run([workers.Job(workers.Handle(task), _plan, (ladder, to_json(config or {})), 60)])
    if isinstance(configs, workers.Failure):
        raise ConfigError(configs.reason) if configs.fatal else TaskError(f"Could not load {name}: {configs.reason}")
    return GymTask(name, configs)


def load_scorer(name: str) -> GymTask:
    check_names("task", [name], names())
    return GymTask(name, [{}])


def _plan(task: GymTask, ladder: bool, config: Config) -> list[Config]:
    if ladder:
        return ladder_of(task.name, config)
    build(task.name, config)
    return [config]
