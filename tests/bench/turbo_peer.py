"""A peer for `warpband bench --peer`: turbo decoding by warpband itself.

The argument "inverted" makes it answer wrongly, and "short" makes it answer too little.
"""

import json
import sys

import numpy as np

from warpband import turbo


def reply_to(request):
    if "seconds" in request:
        return {"times_s": [0.5, 0.25, 0.25]}
    if request["task"] != "turbo" or request["settings"]["stop"]:
        return {"name": None}
    llr = np.fromfile(request["input"], request["dtype"]).reshape(request["shape"])
    decoder = turbo.Decoder(block_size=request["settings"]["block_size"], backend="cpu")
    bits = decoder.decode(-llr if "inverted" in sys.argv else llr).bits
    bits[: -1 if "short" in sys.argv else None].tofile(request["output"])
    return {"name": sys.argv[1]}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(reply_to(json.loads(line))), flush=True)
