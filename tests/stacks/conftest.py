import os

# Nothing here is downloaded, and albumentations does not look for a newer release on import.
os.environ.update(
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    NO_ALBUMENTATIONS_UPDATE="1",
    TOKENIZERS_PARALLELISM="false",
)
