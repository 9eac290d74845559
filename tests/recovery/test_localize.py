import json
import pickle

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import certify as ct
from certify.recovery.microscopy.background import CUTOFF, low_pass
from certify.recovery.microscopy.spot import spot_of
from tests.camera import aberrated, airy, elliptical, expose, gaussian, hills, light, sampled

EMCCD = {"gain": 30, "read": 0.3, "multiplied": True}
SHAPE = (72, 64)


def scattered(rng):
    """Return 20 well separated positions."""
    return 8 + 14 * np.indices((5, 4)).reshape(2, -1).T + rng.uniform(-3, 3, (20, 2))


def frame(rng, photons=2000, psf=None, background=20, **camera):
    truth = scattered(rng)
    return expose(
        light(SHAPE, truth, photons, psf or gaussian(1.2)) + background, rng, **camera
    ), truth


def assert_finds(result, truth, within):
    matching = ct.match(result.spikes, ct.Spikes(truth), within)
    assert (len(matching.spurious), len(matching.missed)) == (0, 0)
    return matching


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("psf", [gaussian(1.2), sampled(1.2)])
def test_a_frame_without_noise_is_read_exactly(rng, psf):
    truth = scattered(rng)
    result = ct.localize(light(SHAPE, truth, 2000, psf) + 10 + np.arange(64) / 10, 1.2)
    assert_finds(result, truth, 2e-3)
    assert result.spikes.amplitudes == pytest.approx(2000, rel=3e-3)


@pytest.mark.parametrize("sigma", [0.8, 2.0])
def test_errors_meet_the_published_bound_and_are_reported_truly(rng, sigma):
    photons, background, count = 1500, 30, 150
    truth = rng.uniform(14, 17, (count, 2))
    means = [light((32, 32), [at], photons, gaussian(sigma)) + background for at in truth]
    result = ct.localize(
        expose(np.array(means), rng, gain=2.5, read=0), sigma, gain=2.5, offset=100
    )
    assert result.frames.tolist() == list(range(count))
    # Rieger and Stallinga's closed form for the Cramér–Rao bound.
    spread = sigma**2 + 1 / 12
    tau = 2 * np.pi * background * spread / photons
    bound = np.sqrt(spread / photons * (1 + 4 * tau + np.sqrt(2 * tau / (1 + 4 * tau))))
    assert np.std(result.spikes.positions - truth) == pytest.approx(bound, rel=0.15)
    assert np.median(result.uncertainty) == pytest.approx(bound, rel=0.1)
    assert result.spikes.amplitudes.mean() == pytest.approx(photons, rel=0.02)
    assert result.backgrounds.mean() == pytest.approx(background, rel=0.03)
    assert result.noise_std == pytest.approx(2.5 * background**0.5, rel=0.03)


@pytest.mark.parametrize(
    ("background", "camera"), [(50, {}), (0.2, {"read": 0, "offset": 0}), (2, EMCCD)]
)
def test_small_frames_hold_one_emitter_or_none(rng, background, camera):
    photons = np.geomspace(500, 20000, 80) * (np.arange(80) % 2)
    means = [light((32, 32), rng.uniform(2, 29, (1, 2)), n, gaussian(1.1)) for n in photons]
    result = ct.localize(expose(np.array(means) + background, rng, **camera), 1.1)
    assert result.frames.tolist() == list(range(1, 80, 2))


@pytest.mark.parametrize("psf", [gaussian(1.45), gaussian(1.0), gaussian(1.2, 1.06), airy(1.2)])
def test_an_imperfect_psf_does_not_split_bright_emitters(rng, psf):
    image, truth = frame(rng, np.geomspace(5e3, 1e5, 20), psf)
    assert_finds(ct.localize(image, 1.2), truth, 0.2)


def small_frames(rng, psf, photons, distance=0.0, count=8):
    """Return 32×32 frames that each hold the two halves of the light this far apart."""
    arms = distance / 2 * np.exp(1j * rng.uniform(0, 7, (count, 1))) * [1, -1]
    truth = np.stack([arms.real, arms.imag], axis=-1) + rng.uniform(15, 16, (count, 1, 2))
    means = [light((32, 32), pair, photons / 2, psf) + 10 for pair in truth]
    return expose(np.array(means), rng), truth


@pytest.mark.parametrize(
    ("psf", "sigma", "photons"),
    [
        (elliptical(0.9, 1.3, 0.5), 1.0, 5000),
        (elliptical(0.9, 1.3), 1.0, 50000),
        (elliptical(1.0, 2.0, 2.0), 1.3, 20000),
        (aberrated(1.2, defocus=0.6, astigmatism=0.2), 1.2, 200000),
    ],
)
def test_one_aberrated_spot_stays_one(rng, psf, sigma, photons):
    frames, truth = small_frames(rng, psf, photons)
    result = ct.localize(frames, sigma)
    assert result.frames.tolist() == list(range(8))
    assert result.spikes.positions == pytest.approx(truth[:, 0], abs=0.1)


@pytest.mark.parametrize(
    ("psf", "photons", "distance"),
    [(gaussian(1.2), 3000, 2.4), (gaussian(1.2), 20000, 1.8), (airy(1.2), 100000, 2.4)],
)
def test_a_pair_is_not_taken_for_an_aberrated_spot(rng, psf, photons, distance):
    result = ct.localize(small_frames(rng, psf, photons, distance)[0], 1.2)
    assert np.bincount(result.frames).tolist() == [2] * 8


@pytest.mark.parametrize(
    "errors", [{"coma": 0.7}, {"coma": 0.4, "astigmatism": 0.4, "spherical": 0.3}]
)
def test_side_lobes_are_no_emitters(rng, errors):
    frames = small_frames(rng, aberrated(1.2, **errors), 30000, count=3)[0]
    assert ct.localize(frames, 1.2).frames.tolist() == [0, 1, 2]


@pytest.mark.parametrize("psf", [gaussian(1.2), airy(1.2)])
def test_a_faint_companion_is_no_side_lobe(rng, psf):
    truth = [[15.2, 14.4], [17.9, 18.3]]
    image = expose(light((32, 32), truth, [27000, 3000], psf) + 10, rng)
    assert_finds(ct.localize(image, 1.2), truth, 0.3)


def test_companions_too_faint_to_find_do_not_make_side_lobes_of_the_others(rng):
    turns = rng.uniform(0, 1, (6, 1)) + np.arange(3) / 3
    around = 20.2 + 7.5 * np.stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], axis=2)
    means = [
        light((40, 40), [(20.2, 20.2), *at], [20000, 500, 300, 300], gaussian(1.2)) + 20
        for at in around
    ]
    result = ct.localize(expose(np.array(means), rng), 1.2)
    for frame, at in enumerate(around[:, 0]):
        assert np.linalg.norm(result.spikes.points[result.frames == frame] - at, axis=1).min() < 1


def test_a_stretched_spot_has_the_slopes_of_its_image():
    spot, emitter = spot_of(1.3), np.array([7, 5.2, 4.9, 0.1, 0.2, -0.15])

    def image(parameters):
        return parameters[0] * spot.jacobians(parameters, np.zeros(2), 11)[0]

    slopes = [(image(emitter + h) - image(emitter - h)) / 0.02 for h in 0.01 * np.eye(6)]
    assert spot.jacobians(emitter, np.zeros(2), 11) == pytest.approx(np.array(slopes), abs=1e-3)
    assert image(emitter).sum() == pytest.approx(7, rel=0.02)


def test_a_real_bead_near_focus_is_one_emitter(public_data):
    slices = tifffile.imread(public_data / "psf" / "widefield.tif")[11:14, 112:144]
    bead = slices[..., 115:147].astype(float)
    assert ct.localize(bead, 1.3).frames.tolist() == [0, 1, 2]
    assert np.bincount(ct.localize(bead + slices[..., 111:143], 1.3).frames).tolist() == [2, 2, 2]


@pytest.mark.parametrize("height", [60, 500, 5000])
def test_a_sharp_edge_neither_makes_nor_hides_emitters(rng, height):
    rows, columns = np.indices((32, 32))
    edge = 20 + height * (columns + 0.3 * rows > 20)
    truth = np.array([[15.3, 6.0], [15.3, 11.4], [9.0, 26.2]])
    means = [edge + light((32, 32), [at], 6000, gaussian(1.1)) for at in truth]
    result = ct.localize(expose(np.array([*means, edge]), rng), 1.1)
    assert result.frames.tolist() == [0, 1, 2]
    assert result.spikes.positions == pytest.approx(truth, abs=0.3)


def test_a_hot_block_is_no_emitter(rng):
    image, truth = frame(rng)
    image[:2, :2], image[14:16, 28:30], image[42:44, 14:16] = 900, 500, 30000
    result = ct.localize(image, 1.2)
    assert_finds(result, truth, 0.3)
    assert result.bad_pixels >= 12


@pytest.mark.parametrize(
    ("draw", "deviation"),
    [
        (lambda rng, shape: np.full(shape, -3.5), 0),
        (lambda rng, shape: rng.normal(-5, 2, shape), 2),
        (lambda rng, shape: rng.poisson(0.01, shape), 0.1),
        # Clock-induced charge: each of 0.05 events a pixel adds a variance of 2·gain².
        (lambda rng, shape: expose(np.full(shape, 0.05), rng, 100, 500, 0.1, True), 1100**0.5),
    ],
)
def test_empty_frames_report_their_noise(rng, draw, deviation):
    result = ct.localize(draw(rng, (8, 32, 32)), 1.1)
    assert (len(result.spikes), result.converged) == (0, True)
    assert result.noise_std == pytest.approx(deviation, rel=0.15, abs=1e-9)


@pytest.mark.parametrize("photons", [(4000, 4000), (8000, 2000)])
def test_close_pairs_are_resolved(rng, photons):
    first, angles = scattered(rng), rng.uniform(0, 7, 20)
    truth = np.r_[first, first + 2.2 * np.c_[np.cos(angles), np.sin(angles)]]
    image = expose(light(SHAPE, truth, np.repeat(photons, 20), gaussian(1.2)) + 20, rng)
    assert_finds(ct.localize(image, 1.2), truth, 0.5)


def test_a_crowded_frame(rng):
    truth = rng.uniform(0, 47, (55, 2))
    result = ct.localize(expose(light((48, 48), truth, 2000, gaussian(1.0)) + 20, rng), 1.0)
    assert ct.match(result.spikes, ct.Spikes(truth), 1).jaccard > 0.85


@pytest.mark.parametrize(("height", "scale"), [(100, 6), (1000, 10), (3000, 25)])
def test_structure_in_the_background_is_not_taken_for_emitters(rng, height, scale):
    image, truth = frame(rng, 8000, background=20 + height * hills(SHAPE, rng, scale))
    assert_finds(ct.localize(image, 1.2), truth, 0.4)


def test_a_narrow_hill_is_no_swarm_of_emitters(rng):
    height, width = 6000, 4.5
    hill = 2 * np.pi * width**2 * height * light((40, 40), [(19, 17)], 1, sampled(width)) + 20
    truth = np.array([[21.3, 23.6], [6.2, 33.0]])
    spots = light((40, 40), truth, [10 * height, 2000], gaussian(1.2))
    result = ct.localize(expose(np.array([hill, hill + spots]), rng), 1.2)
    assert result.frames.tolist() == [1, 1]
    assert result.spikes.positions == pytest.approx(truth[::-1], abs=0.3)
    assert result.spikes.amplitudes == pytest.approx([2000, 10 * height], rel=0.2)


def test_a_spot_twice_as_wide_as_the_psf_is_no_hill(rng):
    frames = small_frames(rng, gaussian(2.4), 5000, count=3)[0]
    assert ct.localize(frames, 1.2).frames.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("sigma", "psf", "photons", "offsets"),
    [
        (1.2, gaussian(3.6), 3000, [(0, 0)]),
        (0.3, gaussian(2.5), 5000, [(0, 0)]),
        (1.2, gaussian(1.2), 2000, 2.5 * (np.indices((5, 5)).reshape(2, -1).T - 2)),
    ],
    ids=["out of focus", "σ in micrometres", "a dense array"],
)
def test_bright_light_that_is_left_as_background_is_in_the_headline(
    rng, sigma, psf, photons, offsets
):
    mean = light((48, 64), np.add(offsets, (22, 42)), photons, psf) + 20
    result = ct.localize(expose(np.array([0 * mean + 20, mean]), rng), sigma, region=np.s_[:, 30:])
    assert "1 bright patch was left as background" in result.headline()
    assert result.patches[:, 0].tolist() == [1]
    assert result.patches[0, 1:] == pytest.approx([22, 42], abs=3)


def test_slopes_vignetting_and_rings_are_no_patches(rng):
    rows, columns = np.indices((96, 96))
    vignetted = 2000 * np.exp(-((rows - 45) ** 2 + (columns - 50) ** 2) / (2 * 40**2))
    ringed = light((96, 96), [(40.3, 50.6)], 100000, airy(1.2)) + 10
    frames = expose(np.array([10 + 5 * rows + 9 * columns, vignetted, ringed]), rng)
    assert ct.localize(frames, 1.2).headline() == "Found 1 emitter in 3 frames."


def test_the_low_pass_has_whittakers_response_and_keeps_cubics_up_to_the_border():
    rows, columns = np.indices((1, 9, 200))[1:]
    cubic, wave = (rows - 3.0) ** 3 * (columns / 50 - 1) ** 3, np.cos(0.5 * columns)
    assert low_pass(cubic, 2) == pytest.approx(cubic, abs=1e-6)
    response = 1 / (1 + (np.sin(0.5 / 2) / np.sin(CUTOFF / 2 / 2)) ** 8)
    assert low_pass(wave, 2)[..., 80:120] == pytest.approx(response * wave[..., 80:120], abs=1e-6)


def test_a_curved_background_in_a_frame_a_few_spots_wide(rng):
    means = np.array([20 + 100 * hills((32, 32), rng, 25) for _ in range(30)])
    assert len(ct.localize(expose(means, rng), 2.5).spikes) == 0


def test_a_dark_spot_near_the_border_makes_no_emitters(rng):
    image = 200 - light((48, 48), [(9, 9)], 1000, gaussian(1.2)) + rng.normal(size=(48, 48))
    assert len(ct.localize(image, 1.2).spikes) == 0


def test_hot_dead_and_blank_pixels(rng):
    image, truth = frame(rng)
    spots = np.rint(truth).astype(int)
    image[*spots[0]], image[*spots[1] + 1], image[*spots[2]] = 65535, 3000, 0
    image.flat[rng.choice(image.size, 30)] = rng.integers(200, 5000, 30)
    image[:, 29], image[:2] = 900, 0
    result = ct.localize(image, 1.2)
    assert_finds(result, truth, 0.4)
    assert result.bad_pixels == pytest.approx(30 + 72 + 128, abs=10)


def test_saturated_spots_keep_their_place_and_brightness(rng):
    image, truth = frame(rng, 40000)
    result = ct.localize(np.minimum(image, 1500), 1.2)
    assert_finds(result, truth, 0.1)
    assert result.spikes.amplitudes == pytest.approx(40000, rel=0.08)
    assert result.saturated_pixels == np.count_nonzero(image >= 1500)


def test_emitters_at_the_border(rng):
    truth = [[-0.3, 0.2], [0, 20], [39.4, 12], [20, 39.2], [39, 39]]
    result = ct.localize(expose(light((40, 40), truth, 10000, gaussian(1.2)) + 20, rng), 1.2)
    assert_finds(result, truth, 0.35)


@pytest.mark.parametrize("region", [((15, 57), (29, 64)), np.s_[15:57, 29:]])
def test_a_region_keeps_the_frames_coordinates(rng, region):
    image, truth = frame(rng)
    inside = ((truth > (15, 29)) & (truth < (57, 64))).all(1)
    assert_finds(ct.localize(image, 1.2, region=region), truth[inside], 0.2)


def test_a_stack_gives_what_its_frames_give(rng):
    stack = np.array([frame(rng)[0], frame(rng, 0)[0], frame(rng, 500, background=3, **EMCCD)[0]])
    together = ct.localize(stack, 1.2)
    for k, image in enumerate(stack):
        alone = ct.localize(image, 1.2).spikes.positions
        assert together.spikes.positions[together.frames == k] == pytest.approx(alone, abs=1e-4)


@settings(max_examples=6)
@given(st.sampled_from([">u2", "<i4", "f4", ">f8"]), st.sampled_from([1e-9, 1, 1e9]))
def test_type_and_unit_do_not_matter(dtype, unit):
    image = frame(np.random.default_rng(1))[0][:32, :32]
    plain = ct.localize(image, 1.2)
    other = ct.localize(image.astype(dtype) if unit == 1 else image * unit, 1.2)
    assert other.spikes.positions == pytest.approx(plain.spikes.positions, abs=1e-3)
    assert other.spikes.amplitudes / unit == pytest.approx(plain.spikes.amplitudes, rel=1e-3)


def test_a_lopsided_measured_psf(rng):
    def comet(u, v):
        return 0.75 * gaussian(1.1)(u, v) + 0.25 * gaussian(1.4)(u - 2, v + 1)

    psf = ct.MeasuredPSF(rng.poisson(light((31, 31), [(15, 15)], 1e6, comet) + 100), spacing=130)
    image, truth = frame(rng, 20000, comet)
    result = ct.localize(image, psf, gain=1)
    assert_finds(result, truth + psf.peak - 15, 0.1)
    assert np.median(result.spikes.amplitudes) == pytest.approx(20000, rel=0.02)


def test_one_spot_without_noise_is_not_taken_for_noise(rng):
    frames = [light((24, 24), at, 1000, gaussian(0.9)) + 10 for at in rng.uniform(3, 20, (8, 1, 2))]
    assert ct.localize(frames, 0.9).spikes.amplitudes == pytest.approx([1000] * 8, rel=1e-4)


def test_tables_plot_and_pickle():
    image = light((24, 30), [(10, 20.25)], 1000, gaussian(1.2)) * 2 + 110
    result = pickle.loads(pickle.dumps(ct.localize(image, 1.2, gain=2, offset=100)))
    row = {name: column[0] for name, column in result.table(pixel_size=100).items()}
    expected = {"id": 1, "frame": 1, "x [nm]": 2075, "y [nm]": 1050, "sigma [nm]": 120}
    expected |= {"intensity [photon]": 1000}
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=2e-3)
    assert row["offset [photon]"] == pytest.approx(5, abs=0.05)
    assert result.table()["column"] == pytest.approx([20.25], abs=1e-3)
    assert json.loads(json.dumps(result.to_dict()))["frames"] == [0]
    assert result.plot().collections[0].get_offsets()[0].tolist() == pytest.approx(
        [20.25, 10], abs=1e-3
    )


@pytest.mark.parametrize("level", [0, 7])
def test_a_flat_frame_holds_nothing(level):
    result = ct.localize(np.full((2, 9, 9), level), 1.0, progress=True)
    assert result.spikes.positions.shape == (0, 2)
    assert "no emitters" in repr(result)
    assert len(result.table(100)["x [nm]"]) == 0


def test_the_public_tubulin_frame(public_data):
    columns = np.loadtxt(public_data / "tubulin" / "truth.csv", delimiter=",", skiprows=1)
    result = ct.localize(tifffile.imread(public_data / "tubulin" / "frame.tif"), 0.84)
    matching = ct.match(result.spikes, ct.Spikes(columns[:, [3, 2]] / 150 - 0.5), 1)
    assert matching.jaccard >= 0.9
    assert 150 * matching.rmse <= 18


@pytest.mark.parametrize(
    ("image", "psf", "options", "cause"),
    [
        (np.ones(30), 1, {}, "shape"),
        (np.ones((0, 9, 9)), 1, {}, "shape"),
        (np.ones((30, 30, 3)), 1, {}, "colour"),
        (np.full((9, 9), np.nan), 1, {}, "finite"),
        (np.ones((9, 9), complex), 1, {}, "real"),
        (np.broadcast_to(np.uint8(1), (9000, 9000)), 1, {}, "at most"),
        (np.ones((9, 9)), 130, {}, "in pixels"),
        (np.ones((9, 9)), -1, {}, "positive"),
        (np.ones((9, 9)), np.ones((3, 3)), {}, "MeasuredPSF"),
        (np.ones((9, 9)), ct.MeasuredPSF([0, 0, 1, 3, 1, 0, 0]), {}, "one plane"),
        (np.ones((9, 9)), 1, {"gain": 0}, "gain"),
        (np.ones((9, 9)), 1, {"region": ((0, 20), (0, 5))}, "leaves the frame"),
        (np.ones((9, 9)), 1, {"region": (0, 5)}, "region must be"),
    ],
)
def test_bad_input_names_its_cause(image, psf, options, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.localize(image, psf, **options)
