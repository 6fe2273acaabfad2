"""A server on loopback with the routes of vLLM's that TRL uses. It samples from a real model and its adapters."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import torch
import transformers
from peft import PeftModel

from tests.support.fake_endpoint import serving

MOST_PROMPTS = 1024
INFO = {
    "lora_config": {"max_lora_rank": 64, "max_loras": 16},
    "parallel_config": {"data_parallel_size": 1},
    "model_config": {"dtype": "float32", "logprobs_mode": "processed_logprobs", "return_sampling_mask": False},
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        models = {"data": [{"id": name, "max_model_len": self.server.context} for name in [*self.server.loaded]]}
        answers = {"/health": {}, "/v1/models": models, "/server_info": {"vllm_config": INFO}}
        path = urlsplit(self.path).path
        self.answer(200 if path in answers else 404, answers.get(path, {}))

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        if self.path == "/v1/unload_lora_adapter":
            server.loaded = [name for name in server.loaded if name != body["lora_name"]]
        if self.path == "/v1/load_lora_adapter":
            if body["lora_name"] in server.loaded:
                return self.answer(400, {"error": {"message": "That adapter has already been loaded."}})
            server.loaded.append(body["lora_name"])
            with server.lock:
                base = transformers.AutoModelForCausalLM.from_pretrained(server.path)
                server.models[body["lora_name"]] = PeftModel.from_pretrained(base, body["lora_path"]).eval()
        if self.path != "/v1/completions":
            return self.answer(200, {})
        prompts = [body["prompt"]] if isinstance(body["prompt"][0], int) else body["prompt"]
        if len(prompts) > MOST_PROMPTS or (body.get("n", 1) > 1 and not body["temperature"]):
            return self.answer(400, {"error": {"message": "too many prompts, or n above 1 with greedy sampling"}})
        server.seen.append(body)
        server.before_answering(body)
        with server.lock:
            choices = [complete(server, body, prompt) for prompt in prompts for _ in range(body.get("n", 1))]
        return self.answer(200, {"choices": choices})

    def answer(self, status, payload):
        data = json.dumps(payload).encode()
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@torch.no_grad()
def complete(server, body, prompt):
    tokens, chosen, tops = [], [], []
    while len(tokens) < body["max_tokens"] and not set(tokens) & set(body.get("stop_token_ids") or ()):
        logits = server.models[body["model"]](torch.tensor([prompt + tokens]), logits_to_keep=1).logits[0, -1]
        logprobs = logits.log_softmax(-1)
        drawn = torch.multinomial(logprobs.exp(), 1, generator=server.rng) if body["temperature"] else logits.argmax()
        tokens.append(int(drawn))
        chosen.append(float(logprobs[tokens[-1]]))
        top = [tokens[-1], *logprobs.topk(body.get("logprobs") or 0).indices.tolist()]
        tops.append({f"token_id:{token}": float(logprobs[token]) for token in top})
    names = [f"token_id:{token}" for token in tokens]
    logprobs = {"tokens": names, "token_logprobs": chosen, "top_logprobs": tops}
    return {"prompt_token_ids": prompt, "token_ids": tokens, "logprobs": logprobs}


@contextmanager
def vllm_server(path, context=256):
    with serving(Handler) as server:
        server.path, server.context, server.lock, server.seen = str(path), context, threading.Lock(), []
        server.models = {str(path): transformers.AutoModelForCausalLM.from_pretrained(path)}
        server.loaded = [str(path)]
        server.rng, server.before_answering = torch.Generator().manual_seed(0), lambda body: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        yield server
