import { finished, get, TRANSFORMS, upload } from "../api.js";
import { card, counted, dropZone, empty, field, fill, h, load, records, select, table, warnings } from "../dom.js";

const SHEET = /\.(csv|tsv|xlsx|xlsm|xls|ods|dbf)$/i;
const REFRESH = 1500; // milliseconds

export default async function (_, info) {
  const [result, live] = [h("div.stack"), h("div.stack", await status())];
  const refresh = async () => {
    const shown = await status().catch((error) => h("p.error", error.message));
    if (!live.isConnected) return;
    fill(live, shown);
    setTimeout(refresh, REFRESH);
  };
  setTimeout(refresh, REFRESH);
  const add = (chosen) =>
    load(result, `Sending ${counted(chosen.length, "file")}`, async (say) => {
      const [cases, ...more] = chosen.filter((file) => SHEET.test(file.name));
      if (more.length) throw new Error("Give one case sheet at a time.");
      const fields = { files: chosen.filter((file) => file !== cases), cases, transform: TRANSFORMS[values.value] };
      const job = await finished(
        await upload("add?wait=0", { ...fields, date_order: dates.selectedIndex ? dates.value : null }),
        say,
      );
      return [
        warnings(job.warnings),
        card("Result", records(["source", "status", "sample_id", "detail"], job.outcomes)),
      ];
    });
  const values = select(Object.keys(TRANSFORMS));
  const dates = select(["as the sheet shows", "dmy", "mdy", "ymd"]);
  const drop = dropZone("Drop files here to add them", "FCS or LMD files, a case sheet (CSV or Excel), or both.", add);
  const adding = h("div.columns", drop, h("div.row", field("Values", values), field("Order of dates", dates)));
  return [h("h1", "Intake"), info.may_write ? adding : h("p.soft", "Your token can only read."), result, live];
}

async function status() {
  const [watch, jobs] = await Promise.all([get("watch"), get("jobs")]);
  const outcome = (job) => {
    if (job.state === "running") return h("div", job.step, h("progress", { value: job.done, max: job.total || 1 }));
    return job.error ?? Object.entries(job.counts).map(([name, n]) => `${n} ${name}`);
  };
  const rows = jobs.map((job) => [job.title, job.actor, job.state, outcome(job), job.warnings.slice(0, 3).join("; ")]);
  return [
    card(
      "Watched folder",
      watch
        ? watched(watch)
        : h("p.soft", "None. Start the service with --watch DIR to take in a cytometer's files as they appear."),
    ),
    card(
      "Changes since the service started",
      rows.length ? table(["job", "by", "state", "result", "warnings"], rows) : empty("None yet."),
    ),
  ];
}

const watched = ({ folder, fault, waiting, refused }) => [
  h("p", h("code", folder), ` · ${waiting} waiting · ${refused.length} refused`),
  fault && h("p.error", fault),
  refused.length > 0 && records(["file", "cause"], refused),
];
