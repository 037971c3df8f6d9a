from . import examples as examples
from .api.comparison import Comparison as Comparison
from .api.comparison import compare as compare
from .api.explanation import Explanation as Explanation
from .api.explanation import explain as explain
from .api.inspection import Inspection as Inspection
from .api.inspection import inspect as inspect
from .api.load import load as load
from .api.load import load_all as load_all
from .api.scan import Scan as Scan
from .api.scan import scan as scan
from .api.splits import Splits as Splits
from .api.splits import diagnose_splits as diagnose_splits
from .api.trace import Trace as Trace
from .api.traced_loader import TracedDataLoader as TracedDataLoader
from .api.tracing import diagnose as diagnose
from .api.tracing import trace as trace
from .api.tune import Tuning as Tuning
from .api.tune import tune as tune
from .api.watch import watch as watch
from .api.why import Why as Why
from .api.why import why as why
from .apps.gallery.widget import gallery as gallery
from .apps.playground.widget import playground as playground
from .apps.reproduce.result import Reproduction as Reproduction
from .apps.reproduce.result import reproduce as reproduce
from .model.errors import RecordedError as RecordedError
from .model.errors import TraceFileError as TraceFileError
from .model.finding import Finding as Finding

__version__: str

def load_ipython_extension(shell: object) -> None: ...
