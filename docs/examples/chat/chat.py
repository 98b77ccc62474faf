"""A chat in the terminal: chat.py FOLDER"""

import sys

import tenon
from tokenizers.decoders import DecodeStream
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
model = tenon.Generator(sys.argv[1])
chat = []

for line in sys.stdin:
    chat.append({"role": "user", "content": line.strip()})
    prompt = tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, return_dict=False
    )
    answer, stream = "", DecodeStream(skip_special_tokens=True)
    for token in tenon.generate(model, prompt, temperature=0.3, top_p=0.9):
        answer += (piece := stream.step(tokenizer.backend_tokenizer, token) or "")
        print(piece, end="", flush=True)
    print("\n")
    chat.append({"role": "assistant", "content": answer})
