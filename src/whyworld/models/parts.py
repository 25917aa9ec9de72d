"""The names under which a model's codecs, priors and networks are saved."""

from whyworld.core.storage.parts import Layout, Layouts
from whyworld.models.codecs.autoencoder import Autoencoder, FlowCodec, ResidualMLP
from whyworld.models.codecs.codec import IdentityCodec, LinearCodec
from whyworld.models.codecs.convolutional import ConvolutionalCodec, ConvolutionalImageCodec
from whyworld.models.codecs.images.objects import ColourTrackingCodec
from whyworld.models.codecs.images.palette import Palette
from whyworld.models.codecs.images.projection import PCACodec
from whyworld.models.codecs.images.sprite import Sprite
from whyworld.models.codecs.images.things.codec import ObjectStateCodec, StateRegressor
from whyworld.models.codecs.images.things.features import ColourFeatures
from whyworld.models.codecs.images.things.layer import AppearanceLayer, Landmarks
from whyworld.models.codecs.images.things.locator import Locator
from whyworld.models.codecs.variational import VariationalCodec
from whyworld.models.feedback import Policy
from whyworld.models.nn.flows import Bend, Flow, FlowBlock
from whyworld.models.nn.networks import MLP, Dense
from whyworld.models.nn.recurrent import GRU
from whyworld.models.priors.calendar import Calendar
from whyworld.models.priors.contact import Contact, ContactPrior
from whyworld.models.priors.features import Features
from whyworld.models.priors.interactions import InteractionPrior, SwitchingMechanism
from whyworld.models.priors.markov import GaussianMechanism, MarkovPrior
from whyworld.models.priors.recurrent_causal import CausalPrior
from whyworld.models.priors.recurrent_dense import DensePrior
from whyworld.models.priors.recurrent_prior import Transition
from whyworld.models.priors.sparse import Mechanism, SparsePrior
from whyworld.models.priors.switching import Rules
from whyworld.models.priors.targets import Conditional, TargetPrior
from whyworld.models.world_model import WorldModel

MODEL_LAYOUTS: Layouts = {
    "world-model": Layout.of(
        WorldModel, "codec prior clock pilot=policy witness=diagnostic_prior units pool"
    ),
    "identity-codec": Layout.of(IdentityCodec, ""),
    "linear-codec": Layout.of(LinearCodec, "unmixing mixing"),
    "variational-codec": Layout.of(VariationalCodec, "encoder decoder log_variance linear"),
    "flow-codec": Layout.of(FlowCodec, "autoencoder flow latents"),
    "autoencoder": Layout.of(Autoencoder, "to_components encoder decoder from_components"),
    "residual": Layout.of(ResidualMLP, "line network"),
    "flow": Layout.of(Flow, "blocks last"),
    "flow-block": Layout.of(FlowBlock, "mixing bend network"),
    "bend": Layout.of(Bend, "log_slopes"),
    "projection": Layout.of(PCACodec, "shape centre components"),
    "objects": Layout.of(ColourTrackingCodec, "palette sprites"),
    "palette": Layout.of(Palette, "background threshold colours owners"),
    "sprite": Layout.of(Sprite, "looks places area"),
    "things": Layout.of(
        ObjectStateCodec, "shape survey=features locators reader=regressor owners backdrop layers"
    ),
    "things-survey": Layout.of(ColourFeatures, "projection usual shades places"),
    "things-locator": Layout.of(Locator, "weights area home"),
    "things-reader": Layout.of(StateRegressor, "blends=slow_features network levels"),
    "things-layer": Layout.of(AppearanceLayer, "coordinates landmarks pixels looks"),
    "things-landmarks": Layout.of(Landmarks, "states reach"),
    "convolutional-lens": Layout.of(ConvolutionalImageCodec, "shape side codec"),
    "convolutional-codec": Layout.of(ConvolutionalCodec, "centre down to_code from_code up"),
    "interaction-prior": Layout.of(
        InteractionPrior, "bank owners touch edges confidence changes repertoire octaves blur"
    ),
    "switch": Layout.of(SwitchingMechanism, "network slopes"),
    "markov-prior": Layout.of(MarkovPrior, "bank owners edges confidence changes octaves"),
    "markov-law": Layout.of(GaussianMechanism, "network slopes"),
    "sparse-prior": Layout.of(
        SparsePrior,
        "bank owners edges confidence changes delays limits depth periods rules calendar surprisal",
    ),
    "calendar": Layout.of(Calendar, "weights frame clock"),
    "sparse-mechanism": Layout.of(
        Mechanism,
        "features bounds factors coefficients network heard=input_mask unit scale floor leverage",
    ),
    "rules": Layout.of(Rules, "bounds sets outcomes"),
    "contact-prior": Layout.of(ContactPrior, "inner contacts"),
    "contact": Layout.of(
        Contact, "sides weights offsets pace sharpness network shares confidence activity"
    ),
    "features": Layout.of(Features, "source lag shape gain shift inertia"),
    "pilot": Layout.of(Policy, "prior driven"),
    "recurrent-causal-prior": Layout.of(CausalPrior, "shared local edge_logits target_logits"),
    "recurrent-dense-prior": Layout.of(DensePrior, "transitions transition_of"),
    "recurrent-transition": Layout.of(Transition, "gru head least_variance"),
    "target-prior": Layout.of(TargetPrior, "bank owners changes reads chances targeted assignment"),
    "conditional": Layout.of(Conditional, "network slopes"),
    "gru": Layout.of(GRU, "projections recurrence"),
    "dense": Layout.of(Dense, "weight bias"),
    "mlp": Layout.of(MLP, "layers smooth"),
}
