// Find the nearest cases to files that the user drops in. Nothing is stored.
import { TRANSFORMS, upload } from "../api.js";
import { dropZone, field, form, h, load, select } from "../dom.js";
import { showMatches } from "../matches.js";

export default function (_, info) {
  let files = [];
  const result = h("div.stack");
  const search = () =>
    files.length &&
    load(result, `Comparing ${files.map((file) => file.name).join(", ")}`, async () => {
      const fields = { files, where: where.value, population: population.value, dots: true, display: true };
      fields.transform = TRANSFORMS[values.value];
      return showMatches(await upload("lookup", fields), fields.population);
    });
  const where = h("input", { placeholder: "patient_id <> 'P017'" });
  const population = select(info.populations, "all", { onchange: search });
  const values = select(Object.keys(TRANSFORMS));
  const drop = dropZone(
    "Drop a sample here, or choose it",
    "FCS or LMD. Several files are the tubes of one case. Nothing is stored.",
    (chosen) => {
      files = chosen;
      search();
    },
  );
  const options = form(
    search,
    field("Population", population),
    field("Values", values),
    field("Only cases where (SQL)", where, true),
    h("button", "Apply"),
  );
  return [h("div.columns", drop, options), result];
}
