"""Change a SavedModel's catalogues and activity in a session, and save its variables. Its graph stays as it is."""

import numpy as np
import pyarrow as pa
from tensorflow_serving.apis import get_model_metadata_pb2

from ldri_tf.artifacts import versions
from ldri_tf.data.entity_tables import differs
from ldri_tf.errors import LdriError
from ldri_tf.io import files
from ldri_tf.io.lookup import Lookup
from ldri_tf.io.stored import Arrays
from ldri_tf.models.activity.state import COMPLETE_FROM, variable_name, variable_values, without_blanks
from ldri_tf.serving import protos
from ldri_tf.serving.local.session import Refusal, Servable
from ldri_tf.serving.tensors import RANK, RECOMMEND, specs_of, to_arrays

_ROWS_AT_ONCE = 1 << 16


class Editor(Servable):
    def __init__(self, folder: str) -> None:
        super().__init__(folder, warms_up=False)
        upkeep = files.read_bytes(f"{folder}/{versions.UPKEEP}")
        self._upkeep = get_model_metadata_pb2.SignatureDefMap.FromString(upkeep).signature_def

    def set_catalogue(self, side: str, old: pa.Table, new: pa.Table) -> np.ndarray:
        """Go from the catalogue that was exported to another. Returns the row that each of its ids now has."""
        place = Lookup(old.column(0)).find(new.column(0))
        is_changed, before = place < 0, old.take(place.clip(0))
        for name in new.column_names[1:]:
            if not before[name].equals(new[name]):
                is_changed |= differs(before[name], new[name])
        rows = place + 1
        rows[is_changed] = self._call(f"add_{side}", new.filter(is_changed))
        self._call(f"drop_{side}", old.filter(np.bincount(place[place >= 0], minlength=len(old)) == 0))
        return rows

    def _call(self, function: str, rows: pa.Table) -> np.ndarray:
        definition, found = self._upkeep[function], [np.zeros(0, np.int32)]
        specs = specs_of(protos.as_json(definition))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            found.append(self.run(definition, to_arrays(rows[start : start + _ROWS_AT_ONCE], specs))["rows"])
        return np.concatenate(found)

    def activity(self, table: str) -> Arrays:
        """One table of the timeline."""
        values = self.read(variable_name(f"{table}/"))
        return without_blanks({f"{table}/{name}": array for name, array in values.items()})

    def set_activity(self, table: Arrays) -> None:
        values = variable_values([table], is_latest=True)
        self.assign({variable_name(name): array for name, array in values if name != COMPLETE_FROM})

    def save(self, folder: str) -> None:
        """Write the variables, read them back, and call the signature that reads most of them."""
        with files.local_target(f"{folder}/variables") as local:
            feed = {self.saver.filename_tensor_name: f"{local}/variables"}
            self.session.run(self.saver.save_tensor_name, feed)
            self.session.run(self.saver.restore_op_name, feed)
        try:
            outputs = self.warm_up(RECOMMEND if RECOMMEND in self.signatures.signature_def else RANK)
        except Refusal as refusal:
            raise LdriError(f"The refreshed export does not serve: {refusal}. Run `ldri run` again.") from None
        if not all(np.isfinite(output["score"]).all() for output in outputs):
            raise LdriError("The refreshed export gives a score that is not finite. Run `ldri run` again.")
