"""The names under which a model's codecs, priors and networks are saved."""

from whyworld.core.storage.parts import Layout, Layouts


def _layout(part: str, fields: str) -> Layout:
    """Name the class and leave it unimported, so that a model loads only the parts that it has."""
    return Layout.of(f"whyworld.models.{part}", fields)


MODEL_LAYOUTS: Layouts = {
    "world-model": _layout(
        "world_model.WorldModel",
        "codec prior clock pilot=policy witness=diagnostic_prior units pool",
    ),
    "identity-codec": _layout("codecs.codec.IdentityCodec", ""),
    "linear-codec": _layout("codecs.codec.LinearCodec", "unmixing mixing"),
    "variational-codec": _layout(
        "codecs.variational.VariationalCodec", "encoder decoder log_variance linear"
    ),
    "flow-codec": _layout("codecs.autoencoder.FlowCodec", "autoencoder flow latents"),
    "autoencoder": _layout(
        "codecs.autoencoder.Autoencoder", "to_components encoder decoder from_components"
    ),
    "residual": _layout("codecs.autoencoder.ResidualMLP", "line network"),
    "flow": _layout("nn.flows.Flow", "blocks last"),
    "flow-block": _layout("nn.flows.FlowBlock", "mixing bend network"),
    "bend": _layout("nn.flows.Bend", "log_slopes"),
    "projection": _layout("codecs.images.projection.PCACodec", "shape centre components"),
    "histogram-codec": _layout(
        "codecs.images.histograms.HistogramCodec", "features centre weights looks"
    ),
    "objects": _layout("codecs.images.objects.ColourTrackingCodec", "palette sprites"),
    "palette": _layout("codecs.images.palette.Palette", "background threshold colours owners"),
    "sprite": _layout("codecs.images.sprite.Sprite", "looks places area"),
    "keypoint-codec": _layout(
        "codecs.images.keypoints.codec.KeypointCodec", "tracker coordinates twins"
    ),
    "tracker": _layout(
        "codecs.images.keypoints.tracker.Tracker",
        "backdrop keypoints skeleton templates order examples sweeps usual supple",
    ),
    "tracker-usual": _layout(
        "codecs.images.keypoints.tracker.Usual", "noise unexplained support misfit"
    ),
    "backdrop": _layout("codecs.images.keypoints.foreground.Backdrop", "frame threshold block"),
    "keypoints": _layout(
        "codecs.images.keypoints.mixture.Keypoints",
        "lengths widths colours colour_variances shares",
    ),
    "skeleton": _layout(
        "codecs.images.keypoints.skeleton.Skeleton",
        "parents pivots sockets stiffness hinged bends turns",
    ),
    "coordinates": _layout(
        "codecs.images.keypoints.coordinates.Coordinates", "chosen anchors zeros periods rests"
    ),
    "twins": _layout("codecs.images.keypoints.twins.Twins", "columns surprise homes roaming"),
    "feature-codec": _layout(
        "codecs.images.features.FeatureCodec", "shape poses backbone centre weights looks lingering"
    ),
    "backbone": _layout("codecs.images.backbone.Backbone", "stem blocks"),
    "backbone-block": _layout("codecs.images.backbone.Block", "first second shortcut"),
    "backbone-convolution": _layout("codecs.images.backbone.Convolution", "kernel bias"),
    "things": _layout(
        "codecs.images.things.codec.ObjectStateCodec",
        "shape survey=features locators reader=regressor owners backdrop layers",
    ),
    "things-survey": _layout(
        "codecs.images.things.features.ColourFeatures",
        "projection usual shades places views overlays",
    ),
    "things-locator": _layout("codecs.images.things.locator.Locator", "weights area home"),
    "things-reader": _layout(
        "codecs.images.things.codec.StateRegressor", "blends=slow_features network levels"
    ),
    "things-layer": _layout(
        "codecs.images.things.layer.AppearanceLayer", "coordinates landmarks pixels looks"
    ),
    "things-landmarks": _layout("codecs.images.things.layer.Landmarks", "states reach"),
    "convolutional-lens": _layout(
        "codecs.convolutional.ConvolutionalImageCodec", "shape side codec"
    ),
    "convolutional-codec": _layout(
        "codecs.convolutional.ConvolutionalCodec", "centre down to_code from_code up"
    ),
    "broadcast-codec": _layout(
        "codecs.broadcast.BroadcastCodec",
        "centre detector to_code log_variance from_code from_place painter",
    ),
    "joint-codec": _layout(
        "codecs.images.joint.JointCodec", "image latent scaling variables measurements"
    ),
    "camera": _layout("camera.camera.Camera", "background usual sizes errors slopes"),
    "camera-background": _layout("camera.background.Background", "picture steadiness landmarks"),
    "camera-usual": _layout(
        "camera.usual.Usual", "gains shadings shifts wander noise mottle sharpness"
    ),
    "camera-examples": _layout("camera.usual.Examples", "values tolerance"),
    "interaction-prior": _layout(
        "priors.interactions.InteractionPrior",
        "bank owners touch edges confidence changes repertoire octaves blur",
    ),
    "switch": _layout("priors.interactions.SwitchingMechanism", "network slopes"),
    "markov-prior": _layout(
        "priors.markov.MarkovPrior", "bank owners edges confidence changes octaves"
    ),
    "markov-law": _layout("priors.markov.GaussianMechanism", "network slopes"),
    "sparse-prior": _layout(
        "priors.sparse.SparsePrior",
        "bank owners edges confidence changes delays limits depth periods rules calendar "
        "surprisal own_limits",
    ),
    "calendar": _layout("priors.calendar.Calendar", "weights frame clock"),
    "sparse-mechanism": _layout(
        "priors.sparse.Mechanism",
        "features bounds factors coefficients network heard=input_mask unit scale floor leverage",
    ),
    "rules": _layout("priors.switching.Rules", "bounds sets outcomes"),
    "contact-prior": _layout("priors.contact.ContactPrior", "inner contacts sizes"),
    "contact": _layout(
        "priors.contact.Contact",
        "sides weights offsets pace sharpness network shares confidence activity",
    ),
    "features": _layout("priors.features.Features", "source lag shape gain shift inertia"),
    "pilot": _layout("feedback.Policy", "prior driven"),
    "recurrent-causal-prior": _layout(
        "priors.recurrent_causal.CausalPrior", "shared local edge_logits target_logits"
    ),
    "recurrent-dense-prior": _layout(
        "priors.recurrent_dense.DensePrior", "transitions transition_of"
    ),
    "recurrent-transition": _layout("priors.recurrent_prior.Transition", "gru head least_variance"),
    "target-prior": _layout(
        "priors.targets.TargetPrior", "bank owners changes reads chances targeted assignment"
    ),
    "conditional": _layout("priors.targets.Conditional", "network slopes"),
    "gru": _layout("nn.recurrent.GRU", "projections recurrence"),
    "dense": _layout("nn.networks.Dense", "weight bias"),
    "mlp": _layout("nn.networks.MLP", "layers smooth"),
}
