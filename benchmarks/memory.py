"""The memory of the trainer and its workers while a tiny model trains for many steps."""

import argparse
import tempfile

import harness
import psutil
import transformers
import trl

import rltasks


class Watch(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step % (state.max_steps // 10) == 0:
            family = [psutil.Process(), *psutil.Process().children()]
            print(f"step {state.global_step}: {sum(one.memory_info().rss for one in family) >> 20} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    steps = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as folder:
        sizes = {"num_generations": 2, "per_device_train_batch_size": 4, "max_completion_length": 2}
        trainer = rltasks.GRPOTrainer(
            harness.build_model("tiny", "float32"),
            args=trl.GRPOConfig(folder, max_steps=steps, use_cpu=True, bf16=False, save_strategy="no", **sizes),
            env=rltasks.mix([{"name": name, "levels": [0, 1]} for name in ("chain_sum", "gcd")], curriculum="adaptive"),
            processing_class=harness.build_tokenizer(2048),
            callbacks=[Watch()],
        )
        trainer.remove_callback(transformers.ProgressCallback)
        trainer.train()


if __name__ == "__main__":
    main()
