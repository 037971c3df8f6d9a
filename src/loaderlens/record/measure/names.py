"""Names each sample by the user's `sample_id`."""

from loaderlens.model.events import Gap
from loaderlens.model.tables import Status
from loaderlens.model.text import safe_str
from loaderlens.record.measure.base import Fetch, Measurement
from loaderlens.record.options import FetchConfig
from loaderlens.record.spool import format as fmt


class NamesMeasurement(Measurement):
    subject = "the naming of samples"
    light_hooks = ("before_collate", "on_error")

    @classmethod
    def applies(cls, config: FetchConfig) -> bool:
        return config.sample_id is not None

    def before_collate(self, fetch: Fetch) -> None:
        sample_id, names = self.config.sample_id, fmt.column(fetch.record, fmt.S_NAME)
        assert sample_id is not None
        for place, sample in enumerate(fetch.samples):
            try:
                names[place] = self.spool.ids.label_id(sample_id(sample))
            except Exception as error:
                text = f": {safe_str(error, 200)}" if self.config.values else ""
                gap = Gap(
                    f"`sample_id` raised {type(error).__name__}{text}. Some samples have no name.",
                    advice="It is called with one sample, as the dataset returned it.",
                )
                self.spool.write_once("sample_id", gap)

    def on_error(self, fetch: Fetch, error: BaseException, status: Status) -> None:
        if status not in (Status.COLLATING, Status.COLLATE_FAILED):
            self.before_collate(fetch)
