"""The scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from impute_cli.columns.stated import NO_GUESS
from impute_cli.options import Device, Effort
from impute_cli.python.fitted import fit
from impute_cli.python.frames import is_pandas, to_source


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills every null and NaN, so that the next step of a pipeline meets none.

    Rows are unrelated, every number is a quantity, and no value is taken for a marker. What no
    model fills, such as free text or a column that was empty at the fit, gets the commonest value
    of the fit, or else zero. Data frames come back as data frames, with their types.

    `add_indicator` appends `missingindicator_NAME` for each column that had a hole at the fit, as
    scikit-learn's imputers do.
    """

    def __init__(
        self,
        model: str = "mdae",
        *,
        effort: Effort = "normal",
        settings: Mapping[str, Any] | None = None,
        categorical: Sequence[str] | None = None,
        add_indicator: bool = False,
        device: Device = "auto",
        threads: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model, self.effort, self.settings, self.categorical = (
            model,
            effort,
            settings,
            categorical,
        )
        self.device, self.threads, self.random_state = device, threads, random_state
        self.add_indicator = add_indicator

    def fit(self, X: Any, y: Any = None) -> Imputer:
        table = self._validated(X, reset=True)
        self.commonest_ = [
            _commonest(pl.Series(column)) for column in to_source(table).table.columns
        ]
        self.indicated_ = np.flatnonzero(_holes(table).any(axis=0) & self.add_indicator)
        self.fitted_ = fit(
            table,
            model=self.model,
            effort=self.effort,
            settings=self.settings or {},
            categorical=self.categorical or (),
            seed=self._seed(),
            na=NO_GUESS,
            no_time=True,
            **self._shared_options(),
        )
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        table = self._validated(X, reset=False)
        filled = self._filled(table)
        if not len(self.indicated_):
            return filled
        flags = _holes(table)[:, self.indicated_].astype(np.int8)
        if isinstance(filled, np.ndarray):
            return np.hstack([filled, flags])
        named = dict(zip(self.get_feature_names_out()[self.n_features_in_ :], flags.T, strict=True))
        if isinstance(filled, pa.Table):
            return pa.table([*filled.columns, *named.values()], [*filled.column_names, *named])
        return filled.assign(**named) if is_pandas(filled) else filled.with_columns(**named)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        names = super().get_feature_names_out(input_features)
        return np.array(
            [*names, *(f"missingindicator_{name}" for name in names[self.indicated_])], object
        )

    def _filled(self, table: Any) -> Any:
        filled = self.fitted_.impute(table, **self._shared_options())
        if isinstance(filled, np.ndarray):
            return np.where(np.isnan(filled), np.array(self.commonest_, filled.dtype), filled)
        if is_pandas(filled):
            for position, value in enumerate(self.commonest_[: filled.shape[1]]):
                column = filled.iloc[:, position]
                if (
                    column.dtype == "category"
                    and column.hasnans
                    and value not in column.cat.categories
                ):
                    column = column.cat.add_categories([value])
                filled.isetitem(position, column.fillna(value) if column.hasnans else column)
            return filled
        columns = [c.fill_nan(None) if c.dtype.is_float() else c for c in pl.DataFrame(filled)]
        frame = pl.DataFrame(
            [
                c.fill_null(v) if c.has_nulls() else c
                for c, v in zip(columns, self.commonest_, strict=True)
            ]
        )
        return frame if isinstance(filled, pl.DataFrame) else frame.to_arrow().cast(filled.schema)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _seed(self) -> int:
        state = self.random_state
        return int(state.randint(2**31) if isinstance(state, np.random.RandomState) else state or 0)

    def _shared_options(self) -> dict[str, Any]:
        return {"device": self.device, "threads": self.threads, "fill_all": True}

    def _validated(self, X: Any, reset: bool) -> Any:
        is_frame = is_pandas(X) or isinstance(X, pl.DataFrame | pa.Table)
        if reset:
            self.takes_frames_ = is_frame
        is_frame &= self.takes_frames_
        checks = (
            {}
            if is_frame
            else {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
        )
        return validate_data(self, X, reset=reset, skip_check_array=is_frame, **checks)


def _holes(table: Any) -> np.ndarray:
    columns = to_source(table).table.columns
    return np.column_stack([own.is_null(nan_is_null=True).to_numpy() for own in columns])


def _commonest(column: pl.Series) -> Any:
    known = (column.drop_nans() if column.dtype.is_float() else column).drop_nulls()
    return known.mode().sort()[0] if len(known) else ("" if column.dtype == pl.String else 0)
