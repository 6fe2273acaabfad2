"""The model that each run starts from: 130,000 parameters, taught a family's tasks on up to six digits.

It has no position encoding, so it generalises a little beyond the lengths that it knows, and always has a frontier.
"""

import random

import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from rltasks.task import split_of
from testbed.tasks import FAMILIES, SOLUTIONS, example

STEPS, BATCH, LONGEST = 2500, 64, 6
PAD, EOS = 0, 1
TOKENS = ["<pad>", "<eos>", *"0123456789=,>", *SOLUTIONS]


def build_tokenizer():
    tokenizer = Tokenizer(models.WordLevel({token: at for at, token in enumerate(TOKENS)}, "<pad>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Split(Regex("."), "isolated"), decoders.Fuse()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token="<pad>",
        eos_token="<eos>",
        padding_side="left",
        chat_template="{% for message in messages %}{{ message.content }}{% endfor %}",
    )


def lesson(rng, letters):
    """The token ids and labels of a training problem. The hopeless task is never taught."""
    while True:
        question, reply = example(rng, rng.choice(letters * 6 + "gt"), rng.randint(1, LONGEST))
        if split_of(question) == "train":
            tokens = [*map(TOKENS.index, question + reply), EOS]
            return torch.tensor(tokens), torch.tensor([-100] * len(question) + tokens[len(question) :])


def teach(family, folder):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 4}
    tokens = {"vocab_size": len(TOKENS), "pad_token_id": PAD, "eos_token_id": EOS, "bos_token_id": None}
    config = transformers.SmolLM3Config(
        num_hidden_layers=3, no_rope_layers=[0, 0, 0], initializer_range=0.1, **sizes, **tokens
    )
    model, rng = transformers.AutoModelForCausalLM.from_config(config), random.Random(0)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=STEPS)
    for _ in range(STEPS):
        inputs, labels = zip(*(lesson(rng, FAMILIES[family][0]) for _ in range(BATCH)), strict=True)
        pad = torch.nn.utils.rnn.pad_sequence
        model(input_ids=pad(inputs, True, PAD), labels=pad(labels, True, -100)).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    build_tokenizer().save_pretrained(folder)
