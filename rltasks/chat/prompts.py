"""Building a problem's prompt from the system prompt, examples, question, instruction and prefill."""

import re
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

from rltasks.chat.template import Template
from rltasks.scoring.reading import opening_of
from rltasks.task import Message, Problem

INSTRUCTIONS = {
    "tags": "Give your final answer inside <answer></answer> tags.",
    "boxed": "Give your final answer inside \\boxed{}.",
    "plain": "End your reply with the final answer alone.",
}
EXAMPLE_REPLIES = {"tags": "<answer>{}</answer>", "boxed": "\\boxed{{{}}}", "plain": "{}"}
_MENTIONS_FORMAT = re.compile(r"<answer>|\\boxed|####|answer:|final answer", re.IGNORECASE)

Prompt = str | list[Message]


def as_written(problem: Problem) -> list[Message] | None:
    """Return a dataset row's original messages, if they had their own instruction about the answer format."""
    return problem.data.get("as_written") if isinstance(problem.data, dict) else None


@dataclass(frozen=True)
class Prompter:
    answer_format: str
    system_prompt: str | None
    instruction: str | None  # None means the default instruction for `answer_format`
    prefill: str
    examples: Callable[[Problem], Sequence[Problem]]
    template: Template | None  # without one, prompts stay messages
    whole_replies: Container[str] = ()  # the labels of tasks that score a whole reply, and so ask for no final answer

    def messages(self, problem: Problem) -> list[Message]:
        own = as_written(problem) if self._keeps_own_instruction(problem) else None
        *earlier, last = own or problem.messages or [{"role": "user", "content": problem.question}]
        systems = [self.system_prompt] if self.system_prompt else []
        if earlier and earlier[0]["role"] == "system":
            systems.append(earlier.pop(0)["content"])
        messages = [{"role": "system", "content": "\n\n".join(systems)}] if systems else []
        for example in self.examples(problem):
            if example.question != problem.question:
                reply = example.data.get("reply") or self.reply(problem, example.answer)
                messages += [self._ask(problem, example.question), {"role": "assistant", "content": reply}]
        return [*messages, *earlier, self._ask(problem, last["content"])]

    def prompt(self, problem: Problem) -> Prompt:
        """Return the prompt. This also sets `problem.opening` and `problem.stop`, which answer extraction needs."""
        if as_written(problem) and not self._keeps_own_instruction(problem):
            del problem.data["as_written"]  # grading takes it to mean that the model saw that instruction
        if self.template is None:
            return self.messages(problem)
        text = self.template.render(self.messages(problem))
        problem.opening, problem.stop = opening_of(text) + self.prefill, self.template.text_turn_starts or None
        return text + self.prefill

    def _instruction(self, problem: Problem) -> str:
        default = "" if problem.task in self.whole_replies else INSTRUCTIONS[self.answer_format]
        return default if self.instruction is None else self.instruction

    def reply(self, problem: Problem, answer: str | None) -> str:
        """Return the shortest reply that gives this answer in the format that the prompt asks for."""
        return EXAMPLE_REPLIES["plain" if problem.task in self.whole_replies else self.answer_format].format(answer)

    def _keeps_own_instruction(self, problem: Problem) -> bool:
        """A dataset keeps its own format instruction if neither `instruction` nor `system_prompt` gives one."""
        return self._instruction(problem) == "" and not _MENTIONS_FORMAT.search(self.system_prompt or "")

    def _ask(self, problem: Problem, question: str) -> Message:
        instruction = self._instruction(problem)
        return {"role": "user", "content": f"{question.rstrip()}\n\n{instruction}" if instruction else question}
