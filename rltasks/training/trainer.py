"""`rltasks.GRPOTrainer`: the lean step, and with `env=`, the environment's problems, rewards and evaluation."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from datasets import Dataset
from transformers import TrainerCallback

from rltasks.engine.context import counts_padding
from rltasks.engine.patching import replaced
from rltasks.environment import Environment
from rltasks.episodes.episode import Episode
from rltasks.episodes.loop import play_to_end
from rltasks.episodes.tokens import TokenPolicy
from rltasks.errors import ConfigError
from rltasks.evaluation.runner import attempts_at, run_attempts
from rltasks.evaluation.statistics import summarise
from rltasks.problems.sampler import Sample
from rltasks.training.callback import SavedStream, training_rows
from rltasks.training.checkpoints import check_not_superseded, find_checkpoint, is_named, step_of
from rltasks.training.collecting import Rollouts, as_rollout_output, collect
from rltasks.training.fitting import (
    PLAIN_TURNS,
    STOP_KEYS,
    all_reward_weights,
    choose_best_metric,
    prompt_room,
    stop_strings_of,
    usable_context,
)
from rltasks.training.folder import check_free, claim
from rltasks.training.lean import NEEDS_LIMIT, LeanTrainer
from rltasks.training.ranks import Work, from_leader, lead
from rltasks.training.runlog import RunLog

_BROUGHT_BY_ENV = ("train_dataset", "eval_dataset", "tools", "rollout_func", "environment_factory")


class GRPOTrainer(LeanTrainer):
    """TRL's `GRPOTrainer`, with the same arguments and the same gradient, for less work.

    With `env`, give no dataset; any `reward_funcs` are added to the environment's. `eval_size` sets the size of the
    held-out evaluation, which runs at step 0, wherever `eval_strategy` says, and at the end; 0 turns it off.
    """

    control: Any

    def __init__(
        self,
        model: Any,
        reward_funcs: Any = None,
        args: Any = None,
        *more: Any,
        env: Environment | None = None,
        eval_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        self.env, self.eval_size = env, eval_size
        self._episodes: list[Episode] = []  # this rank's share of the batch that TRL is about to score
        if env is None:
            super().__init__(model, reward_funcs, args, *more, **kwargs)
            return
        if more or any(kwargs.get(name) is not None for name in _BROUGHT_BY_ENV):
            raise ConfigError(f"`env` brings its own problems and turns, so leave out: {', '.join(_BROUGHT_BY_ENV)}.")
        if args is None:
            raise ConfigError("With `env`, pass `args=trl.GRPOConfig(output_dir, max_steps=...)`.")
        if args.max_completion_length is None:
            raise ConfigError(NEEDS_LIMIT)
        choose_best_metric(args, env, eval_size)
        extra = [] if reward_funcs is None else reward_funcs if isinstance(reward_funcs, list) else [reward_funcs]
        rewards = env.reward_funcs(args.max_completion_length)
        if kwargs.get("reward_processing_classes") is not None:
            given = kwargs["reward_processing_classes"]
            kwargs["reward_processing_classes"] = [None] * len(rewards) + (
                given if isinstance(given, list) else [given]
            )
        # TRL's loop runs over these empty rows. Each batch of them is replaced when its turn comes.
        kwargs["train_dataset"] = Dataset.from_dict({"prompt": [""] * training_rows(env, args)})
        kwargs["eval_dataset"] = Dataset.from_dict({"prompt": [""]})
        stop = stop_strings_of(args)
        given_weights, given_generation = args.reward_weights, args.generation_kwargs
        with replaced(
            args,
            reward_weights=all_reward_weights(given_weights, len(rewards), len(extra)),
            generation_kwargs={k: v for k, v in (given_generation or {}).items() if k not in STOP_KEYS},
        ):
            super().__init__(model, [*rewards, *extra], args, **kwargs)
        for tokenizer in self.reward_processing_classes:
            if tokenizer is not None and not tokenizer.chat_template:
                tokenizer.chat_template = PLAIN_TURNS
        self._template = env.template(self.processing_class, self.chat_template_kwargs, stop)
        self._agree_on_stops()
        self._context = usable_context(self.model.config, self.args, self._served_context())
        self._prompter = env.prompter()
        self._saved = SavedStream(env.stream(self._template))
        self._saved.stream.sampler.limit_prompts(prompt_room(self._context, self.args), self._template)
        self._runlog = RunLog(self.args.output_dir)
        self._evaluated_at: int | None = None
        self.add_callback(self._saved)
        self.add_callback(_RunEvents(self))

    def _agree_on_stops(self) -> None:
        """TRL stops at the template's end of turn only when prompts are messages, and ours are text."""
        template = self._template
        template.also_stop_at(self.eos_token_ids)
        for name in ("eos_token_id", "stop_token_ids"):
            template.also_stop_at((self.args.generation_kwargs or {}).get(name))
        self.eos_token_ids = template.stop_tokens
        self._has_stopped = template.has_stopped
        if self.use_vllm:
            plain = template.text_stop_strings
            self.vllm_generation.generation_kwargs |= {"stop_token_ids": template.stop_tokens, "stop": plain}
        else:
            self.generation_config.eos_token_id = self.generation_kwargs["eos_token_id"] = template.stop_tokens

    def _served_context(self) -> int | None:
        if not self.use_vllm or self.vllm_mode != "server":
            return None
        return from_leader(lambda: self.vllm_generation.vllm_client.get_server_info()["model_config"]["max_model_len"])

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        """`resume_from_checkpoint` is a checkpoint's path, or True for the latest. The default is the config's."""
        if self.env is None:
            return super().train(resume_from_checkpoint, *args, **kwargs)
        resume, folder = self._resume_request(resume_from_checkpoint), Path(self.args.output_dir)
        with ExitStack() as claimed:

            def open_folder() -> str | None:
                claim(folder, claimed)
                check_free(folder, resume, self._runlog.exists())
                checkpoint = find_checkpoint(resume, folder)
                if checkpoint and not is_named(resume):
                    check_not_superseded(checkpoint, self._runlog.last_step(), self.args.max_steps)
                return checkpoint

            self._saved.checkpoint = from_leader(open_folder)
            return super().train(self._saved.checkpoint or False, *args, **kwargs)

    def _lead(self, plan: Callable[[Work], Any]) -> Any:
        return lead(plan, self._generate_rows, self._tp_size)

    def _generate_rows(self, prompts: list[list[int]]) -> list[tuple[list[int], list[Any] | None]]:
        """Each prompt's tokens, and from vLLM each token's log-probability and the candidates it was drawn from."""
        completions, logprobs, candidates = self._generate_single_turn(prompts, None, 1)
        if logprobs is None:
            return [(list(tokens), None) for tokens in completions]
        candidates = candidates or [[None] * len(tokens) for tokens in completions]
        rows = zip(completions, logprobs, candidates, strict=True)
        return [(list(tokens), list(zip(*extras, strict=True))) for tokens, *extras in rows]

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        if self.env is None or not self.model.training:
            return super()._generate_and_score_completions(inputs)
        shares, size = self.accelerator.num_processes // self._tp_size, len(inputs)
        chosen = self._lead(partial(self._collect, size * shares // self.num_generations))
        start = self.accelerator.process_index // self._tp_size * size
        self._episodes = [episode for rollouts in chosen for episode in rollouts.episodes][start : start + size]
        return super()._generate_and_score_completions(
            [
                {**one.sample.row(), "prompt": self._prompter.messages(one.sample.problem), "episode": one}
                for one in self._episodes
            ]
        )

    def _collect(self, count: int, generate: Work) -> list[Rollouts]:
        assert self.env
        number, step = self._step // (self.args.steps_per_generation * self.num_iterations), self.state.global_step
        stream, roll = self._saved.stream, partial(self._roll, generate)
        with self._runlog.timing("draw"):
            chosen, played = collect(stream, number, step, count, self.num_generations, self.env.settings, roll)
        self._runlog.add_batch(step + 1, played)
        if stream.sampler.skipped["too_long"]:
            self._runlog.warn(f"Prompts of more than {stream.sampler.max_prompt_tokens:,} tokens are left out.")
        metrics = stream.metrics([rollouts.group for rollouts in played])
        for name, value in {**metrics, "rollouts": self._runlog.rollouts}.items():
            self._log_metric(name, value)
        return chosen

    def _roll(self, generate: Work, samples: Sequence[Sample], size: int) -> list[Rollouts]:
        assert self.env

        def timed(prompts: list[list[int]]) -> tuple[list[list[int]], Any]:
            with self._runlog.timing("generate"):
                rows = generate(prompts)
            return [tokens for tokens, _ in rows], None if rows[0][1] is None else [extras for _, extras in rows]

        prompts = self._template.encode([str(sample.prompt) for sample in samples])
        context, longest = self._context, max(map(len, prompts))
        if context and counts_padding(self.model.config):  # every row is as wide as the longest prompt makes it
            context = max(context - longest + min(map(len, prompts)), longest + self.max_completion_length)
        groups = [
            Rollouts(sample, [Episode.from_tokens(sample, prompt) for _ in range(size)])
            for sample, prompt in zip(samples, prompts, strict=True)
        ]
        episodes = [episode for group in groups for episode in group.episodes]
        policy = TokenPolicy(self._template, timed, self.max_completion_length, None, context)
        with self._runlog.timing("score"):
            play_to_end(self.env.grader, episodes, policy, self.env.settings.max_turns)
        return groups

    def _generate(self, prompts: list[Any]) -> tuple:
        """With an environment the rollouts already exist, and go through TRL's own bookkeeping as a `rollout_func`."""
        episodes, self._episodes = self._episodes, []
        if not episodes:
            return super()._generate(prompts)
        output, candidates = as_rollout_output(episodes, self._template.stop_tokens)
        with replaced(self, rollout_func=lambda *_: output):
            prompt_ids, completion_ids, mask, _, logprobs, _, *rest = super()._generate([""] * len(episodes))
        completions = [episode.transcript.messages(episode.sample.problem.opening) for episode in episodes]
        return prompt_ids, completion_ids, mask, completions, logprobs, candidates, *rest

    def evaluate(self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval") -> dict:
        """With an environment and no dataset: greedy accuracy on its held-out problems."""
        if self.env is None or eval_dataset is not None:
            return super().evaluate(eval_dataset, ignore_keys, metric_key_prefix)
        if self.eval_size == 0:
            return {}
        training = self.model.training
        self.model.eval()
        greedy = (
            replaced(self.vllm_generation, temperature=0.0, return_sampling_mask=False)
            if self.use_vllm
            else replaced(self.generation_config, do_sample=False, temperature=1.0, top_k=50, top_p=1.0, min_p=None)
        )
        with greedy, self._runlog.timing("evaluate"):
            summary = self._lead(self._evaluate_held_out)
        if self.use_vllm:
            self.vllm_generation.sleep()
        if self.is_in_train and self.is_world_process_zero() and self._evaluated_at != self.state.global_step:
            self._runlog.add_evaluation(self.state.global_step, summary)
            self._evaluated_at = self.state.global_step
        figures = {name: summary[name] for name in ("accuracy", "truncated", "unreadable")}
        figures |= {f"accuracy/{task}": own["accuracy"] for task, own in summary["tasks"].items()}
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in figures.items()}
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        self.model.train(training)
        return metrics

    def _evaluate_held_out(self, generate: Work) -> dict[str, Any]:
        assert self.env
        rows = max(self.args.generation_batch_size, self.args.per_device_eval_batch_size * self.args.world_size)
        policy = TokenPolicy(
            self._template,
            lambda prompts: ([tokens for tokens, _ in generate(prompts)], None),
            self.max_completion_length,
            None if self.use_vllm else rows,
            self._context,
        )
        return summarise(run_attempts(self.env, attempts_at(self._held_out), policy))

    @cached_property
    def _held_out(self) -> list[Sample]:
        assert self.env
        return self.env.held_out(self.eval_size, self._template, room=prompt_room(self._context, self.args))


class _RunEvents(TrainerCallback):
    def __init__(self, trainer: GRPOTrainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            self.trainer._runlog.start(state.global_step)
        if not state.global_step and not args.eval_on_start:
            self.trainer.evaluate()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.trainer._runlog.end_batch()
        control.should_evaluate |= control.should_training_stop

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **_: Any) -> None:
        """The best model can be loaded at the end only if it was saved, whatever `save_steps` says."""
        if args.load_best_model_at_end and state.global_step and self.trainer.is_in_train:
            value = metrics["eval_" + args.metric_for_best_model.removeprefix("eval_")]
            sign = 1 if args.greater_is_better else -1
            if state.best_metric is None or sign * value > sign * state.best_metric:
                control.should_save = True
                self.trainer._saved.on_save(args, state, control)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.load_best_model_at_end and state.best_model_checkpoint and state.is_world_process_zero:
            self.trainer._runlog.mark_kept(step_of(state.best_model_checkpoint))
