"""Writes the slot files that the codec's tests and its fuzzer start from.

usage: KVSTOW_LLAMA_SERVER=PATH write_slot_files.py

Each file holds the tokens "abcdefgh", and is named for the version of the format.
"""

import tempfile
from pathlib import Path

import tiny_models
from servers import Stock

SMALL = {"embd": 32, "heads": 1}
CASES = {
    "plain": (tiny_models.llama(1, layers=2, **SMALL), "-np 1 -fa on"),
    "transposed": (tiny_models.llama(1, layers=2, **SMALL), "-np 2 -fa off"),
    "quantised": (tiny_models.llama(1, layers=2, **SMALL), "-np 1 -ctk q8_0 -ctv q8_0"),
    "hybrid": (tiny_models.qwen35(3, layers=2, **SMALL), "-np 2"),
    "swa": (tiny_models.gemma3(5, window=4, **SMALL), "-np 2"),
    "recurrent": (tiny_models.mamba(6, layers=1, embd=32), "-np 1"),
}


def main():
    for name, (model, flags) in CASES.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            model.write(folder / "model.gguf")
            server = Stock(
                folder, folder / "model.gguf", *flags.split(), "--slot-save-path", folder
            )
            try:
                reply = server.post("/completion", {"prompt": list(b"abcdefgh"), "n_predict": 0})
                server.post(f"/slots/{reply['id_slot']}?action=save", {"filename": "slot"})
            finally:
                server.stop()
            content = (folder / "slot").read_bytes()
        (Path(__file__).parent / "slot_files" / f"v{content[4]}-{name}.bin").write_bytes(content)


if __name__ == "__main__":
    main()
