"""Small inputs of awkward sizes that together launch every CUDA kernel, for ``sanitize.py``.

python tools/workloads.py NAME

It prints each kernel that was launched. Every array gets an allocation of its own, as an overrun
inside CuPy's pool would go unseen.
"""

import dataclasses
import re
import sys
from functools import partial
from pathlib import Path

import numpy as np

import warpband
from warpband import channel, dpd, ldpc, modem, prach, sim, trellis, turbo
from warpband._runtime.cuda import cp, gpu
from warpband.bench import _ceilings
from warpband.bench._baselines.dpd import paper_kernel
from warpband.dpd._fitting import cuda as fitting_cuda
from warpband.sim._frames.block import Frames
from warpband.sim._frames.plan import Channel, Plan
from warpband.trellis._decoding import cuda as _trellis
from warpband.trellis._hmm import cuda as _hmm
from warpband.trellis._viterbi import cuda as _viterbi
from warpband.trellis._viterbi.fast import cuda as _fast_viterbi

PACKAGE = Path(warpband.__file__).parent
SOURCES = sorted(PACKAGE.rglob("*.cu*"))
CUDA = {"backend": "cuda"}
LONG = prach.Config(format="0", root_index=122, zero_correlation_zone=8, preambles=range(20))
SHORT = prach.Config(format="B4", spacing_hz=30_000, root_index=35, zero_correlation_zone=10)
RANDOM = np.random.default_rng(0)


def bits(*shape):
    return RANDOM.integers(0, 2, shape, np.uint8)


def llr(coded, ebn0_db=2.0):
    return channel.bpsk_llr(coded, ebn0_db=ebn0_db, rate=1 / 3, seed=RANDOM)


def noise(*shape):
    return 0.2 * RANDOM.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def detection(config, ports, batch=False, **settings):
    """Two UEs, one of them faded and off frequency; then with a tone, a dead port and NaN."""
    ues = [
        sim.Ue(
            preamble=5,
            snr_db=15,
            delay_s=3.4 * config.sample_s,
            offset_hz=400,
            fading=channel.TDLC300_100,
        ),
        sim.Ue(preamble=17, snr_db=-3, delay_s=8.1 * config.sample_s),
    ]
    occasions = np.stack(4 * [sim.prach_occasions(config, ues, ports=ports, seed=0)[0]])
    packing = prach.Packing()
    packed = packing.pack(occasions[0] / 64)
    occasions[1, ..., 7] += 300
    occasions[2, 0] = 0
    occasions[3, -1, -1, -1] = np.nan
    detector = prach.Detector(config, ports=ports, **settings, **CUDA)
    if batch:
        other = dataclasses.replace(config, root_index=1)
        detector.detect_batch(occasions, configs=[config, config, config, other])
    for occasion in occasions[:2] if batch else occasions:
        detector.detect(occasion)
    detector.detect(cp.asarray(packed), packing=packing)


def turbo_blocks(size, count, dtype, soft=True, **settings):
    values = 8 * llr(turbo.encode(bits(count, size)))
    decoder = turbo.Decoder(block_size=size, iterations=2, **settings, **CUDA)
    decoder.decode(values.astype(dtype), soft=soft)


def turbo_as_on_turing():
    """In half precision, with the parity in global memory."""
    decoder = turbo.Decoder(block_size=6144, iterations=1, stop="crc24b", **CUDA)
    chosen = decoder._gpu
    chosen.has_dpx, chosen.shared_limit = False, 58 << 10
    decoder.decode(llr(turbo.encode(bits(3, 6144))))


def transport():
    sizes = (6200, 9000), (17, 120)
    grants = [turbo.Grant(payload_bits=a, coded_bits=g, bits_per_symbol=2) for a, g in sizes]
    decoder, harqs = turbo.TransportDecoder(iterations=2, **CUDA), [turbo.HarqBuffer(), None]
    coded = [turbo.encode_transport_block(bits(grant.payload_bits), grant) for grant in grants]
    for ebn0_db in (0, 9):
        decoder.decode_batch([llr(word, ebn0_db) for word in coded], grants, harqs)


def ldpc_blocks(graph, size, rows, dtype, shared_kb=None, blocks=3, **settings):
    code = ldpc.Code(base_graph=graph, lifting_size=size)
    sent = code.encode(bits(blocks, code.block_size))[:, : code.block_size + (rows - 2) * size - 1]
    decoder = ldpc.Decoder(code, iterations=2, **settings, **CUDA)
    if shared_kb:
        decoder._gpu.shared_limit = shared_kb << 10
    decoder.decode((8 * llr(sent)).astype(dtype), soft=True)


def ldpc_transport():
    grants = [
        ldpc.Grant(payload_bits=a, coded_bits=3 * a, bits_per_symbol=2, code_rate=0.4)
        for a in (8456, 552, 24)
    ]
    decoder, harqs = ldpc.TransportDecoder(iterations=2, **CUDA), [ldpc.HarqBuffer(), None, None]
    coded = [ldpc.encode_transport_block(bits(grant.payload_bits), grant) for grant in grants]
    for ebn0_db in (0, 9):
        decoder.decode_batch([llr(word, ebn0_db) for word in coded], grants, harqs)


def convolutional(kind, *names, as_table=False):
    for name in names:
        code = trellis.preset(name)
        code = code.trellis if as_table else code
        kind(code, **CUDA).decode(llr(code.encode(bits(3, 13))))
        kind(code, subblock=33, overlap=20, **CUDA).decode(llr(code.encode(bits(2, 131))))


def viterbi_as_for_a_large_batch():
    """With the fewest threads for each frame."""
    _viterbi._BUSY_WARPS = _viterbi._FEW_JOBS = 0
    convolutional(trellis.Viterbi, "ccsds")


def viterbi_in_16_bits():
    _fast_viterbi._LEAST_BLOCKS = 0
    code = trellis.preset("ccsds")
    values = cp.asarray(llr(code.encode(bits(3, 131))))
    values[1, 40:70] *= 1e-3  # These subblocks go to the exact kernel.
    for each in values, values.astype(np.int8):
        trellis.Viterbi(code, precision="fast", subblock=33, overlap=20, **CUDA).decode(each)


def in_several_launches():
    _trellis._COST_OF_A_LAUNCH = 50
    for kind in trellis.Viterbi, trellis.Bcjr:
        convolutional(kind, "ccsds", as_table=True)


def hidden_markov():
    for states in (3, 37):
        rows = (RANDOM.dirichlet(np.ones(n), states) for n in (states, 5))
        model = trellis.HiddenMarkovModel(np.full(states, 1 / states), *rows, **CUDA)
        sequences = [RANDOM.integers(0, 5, length) for length in (1, 35, 8)]
        model.best_path(sequences)
        model.posteriors(sequences)
        trellis.baum_welch(model, sequences, iterations=1)
    in_logarithms = trellis.HiddenMarkovModel([0.5, 0.5], np.eye(2), **CUDA)
    in_logarithms.posteriors(900 * RANDOM.standard_normal((2, 19, 2)))
    _hmm._LEAST_STEPS_TO_CUT = _hmm._PRODUCTS_IN_A_LAUNCH = 1  # Cut, and a launch for each step
    in_logarithms.posteriors(900 * RANDOM.standard_normal((2, 19, 2)))
    in_logarithms.best_path(RANDOM.standard_normal((2, 5, 2)))


def predistortion():
    small = dpd.memory_polynomial(order=7, taps=4)
    large = dpd.generalised_memory_polynomial(order=3, taps=6, lag=1, lead=1, look_ahead=2)
    for basis in (small, large):
        stream = dpd.Predistorter(dpd.Model(basis, noise(3, len(basis)), 0.5), **CUDA)
        for samples in (1, 1031):
            stream.process(noise(3, samples))
            stream.process(RANDOM.integers(-9999, 9999, (3, samples, 2), np.int16))
    band = {"sample_rate_hz": 122.88e6, "bandwidth_hz": 100e6}
    chain = dpd.Transmitter(None, antennas=3, interpolation=4, papr_db=6, **band, **CUDA)
    for samples in (1, 3301):
        chain.process(noise(3, samples))


def fitting():
    basis = dpd.memory_polynomial(order=9, taps=4)
    branch = cp.asarray(noise(2, 301 + basis.memory_samples).astype(complex))
    target = cp.asarray(noise(2, 301).astype(complex))
    engine = fitting_cuda.Engine(gpu.Gpu())
    engine.matrix(basis, [branch], target)
    engine.gram(basis, [branch], target, noise(2, 301).real > 0)
    engine.evaluate(basis, noise(2, len(basis)), branch)
    engine.block_sums(target[:, 2:-2], target, 33)


def mapping():
    for order in (1, 6):
        made = modem.Modem(bits_per_symbol=order, **CUDA)
        symbols = made.modulate(bits(3, 91 * order))
        made.demodulate(symbols, noise_variance=abs(noise(3, 91)), algorithm="exact")
        made.demodulate(cp.asarray(symbols), noise_variance=0.1)


def campaigns():
    settings = {"ebn0_db": 1.0, "frames": 19, **CUDA}
    sim.turbo_ber(block_size=120, iterations=1, **settings)
    sim.trellis_ber(trellis.preset("lte"), block_size=41, **settings)
    code = trellis.preset("ccsds")
    viterbi = trellis.Viterbi(code, **CUDA)
    frames = Frames(Plan(37, code.encode), lambda llr, _: viterbi.decode(llr), **CUDA)
    frames.tally(1, 0, 19, Channel.at(1.0, 0.5), None)  # Through the code's own encoder


def link():
    settings = {"esn0_db": 3.0, "frames": 3, "iterations": 2, **CUDA}
    sim.turbo_bler(
        mcs=19, prbs=19, channel="EVA70", receive_antennas=3, transmissions=2, **settings
    )
    sim.turbo_bler(mcs=2, prbs=1, symbols=3, dmrs_per_prb=5, demapper="exact", **settings)


def benchmarks():
    signal, chosen = cp.asarray(noise(2, 301)), gpu.Gpu()
    paper_kernel(noise(2, 3, 4), signal, cp.empty(signal.shape, signal.dtype))()
    chosen.kernel(_ceilings.PROGRAM, "nothing")(1, 1)
    sums = cp.empty(64, np.float32)
    chosen.kernel(_ceilings.PROGRAM, "multiply_adds")(2, 32, sums, 33, 0.5, 1.0)


EVERY_SCHEME = turbo.Schedule(
    subblocks=8,
    training=5,
    state_parallel=True,
    forward_backward=True,
    branch_parallel=True,
    radix=4,
    shared_percent=75,
)
ALL = {  # The slowest to compile come first.
    "prach-team-long": partial(detection, dataclasses.replace(LONG, restricted_set="A"), 2),
    "prach-whole-long": partial(detection, LONG, 1, batch=True),
    "prach-team-short": partial(detection, SHORT, 3),
    "prach-whole-short": partial(detection, SHORT, 1, batch=True),
    "prach-fine": partial(
        detection, dataclasses.replace(SHORT, preambles=[5]), 2, transform_size=4096
    ),
    "prach-passes": partial(detection, LONG, 33),
    "prach-cufft": partial(detection, SHORT, 3, transform_size=384),
    "ldpc-transport": ldpc_transport,
    "ldpc-largest": partial(ldpc_blocks, 1, 384, 46, np.float16, stop="syndrome"),
    "ldpc-few-rows": partial(ldpc_blocks, 1, 384, 5, np.float16),
    "ldpc-turing": partial(ldpc_blocks, 1, 52, 24, np.int16, shared_kb=64, stop="crc24b"),
    "ldpc-shared-warp": partial(ldpc_blocks, 2, 7, 5, np.int8, blocks=541, stop="syndrome"),
    "ldpc-sum-product": partial(ldpc_blocks, 2, 36, 42, np.float32, algorithm="sum-product"),
    "turbo-transport": transport,
    "turbo-tuned": partial(turbo_blocks, 1056, 3, np.int16, soft=False),
    "turbo-tuned-sampled": partial(turbo_blocks, 2112, 3, np.int8, soft=False),
    "turbo-tuned-log-map": partial(turbo_blocks, 504, 3, np.float32, algorithm="log-map"),
    "turbo-turing": turbo_as_on_turing,
    "turbo-general": partial(turbo_blocks, 504, 3, np.int8, schedule=turbo.Schedule(subblocks=2)),
    "turbo-schemes": partial(
        turbo_blocks, 504, 2, np.float32, schedule=EVERY_SCHEME, stop="crc24b"
    ),
    "campaigns": campaigns,
    "link": link,
    "modem": mapping,
    "hmm": hidden_markov,
    "bcjr": partial(convolutional, trellis.Bcjr, "lte"),
    "viterbi": partial(convolutional, trellis.Viterbi, "ccsds", "lte"),
    "viterbi-batch": viterbi_as_for_a_large_batch,
    "trellis-sliced": in_several_launches,
    "viterbi-fast": viterbi_in_16_bits,
    "viterbi-table": partial(convolutional, trellis.Viterbi, "ccsds", as_table=True),
    "dpd": predistortion,
    "dpd-fit": fitting,
    "benchmarks": benchmarks,
}


def label(path, kernel):
    return f"{path.relative_to(PACKAGE)}:{kernel}"


class Noted:
    """Stands for a kernel's function, and notes its launches as ``file:name``."""

    def __init__(self, function, name, launched):
        vars(self).update(function=function, note=partial(launched.add, name))

    def __getattr__(self, name):
        return getattr(self.function, name)

    def __setattr__(self, name, value):
        setattr(self.function, name, value)

    def __call__(self, *arguments, **settings):
        self.function(*arguments, **settings)
        self.note()


def main(name):
    launched, kernel_of = set(), gpu.Gpu.kernel

    def noted(self, program, kernel_name):
        kernel = kernel_of(self, program, kernel_name)
        if not isinstance(kernel.function, Noted):
            before = re.split(rf"__global__[^{{;]*\b{kernel_name}\(", program.source())[0]
            file = re.findall(r'^#line \d+ "(.+)"', before, re.M)[-1]
            path = program.path.with_name(file)
            if not path.exists():  # A header of another folder.
                (path,) = (source for source in SOURCES if source.name == file)
            kernel.function = Noted(kernel.function, label(path, kernel_name), launched)
        return kernel

    gpu.Gpu.kernel, gpu.OPTIONS = noted, (*gpu.OPTIONS, "-lineinfo")
    cp.cuda.set_pinned_memory_allocator(None)
    with cp.cuda.using_allocator(None):
        ALL[name]()
    cp.cuda.Device().synchronize()
    print(*(f"launched {kernel}" for kernel in sorted(launched)), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
