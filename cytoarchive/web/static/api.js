// Calls to the service. If it refuses one, an Error with its message is thrown.
import { h } from "./dom.js";

async function request(path, options) {
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error("The service cannot be reached. Is `cytoarchive serve` still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Error("You are signed out. Load this page again to sign in.");
  const { detail } = await response.json().catch(() => ({}));
  const causes = Array.isArray(detail) ? detail.map((fault) => `${fault.loc.at(-1)}: ${fault.msg}`).join("; ") : detail;
  throw new Error(causes || `The service answered ${response.status}.`);
}

const nonEmptyEntries = (values) =>
  Object.entries(values).filter(([, value]) => ![undefined, null, ""].includes(value));
const asJson = (body) => ({
  method: "POST",
  headers: { "Content-Type": "application/json" },
  body: JSON.stringify(body),
});

export const get = async (path, query = {}) =>
  (await request(`${path}?${new URLSearchParams(nonEmptyEntries(query))}`)).json();
export const post = async (path, body) => (await request(path, asJson(body))).json();

export async function upload(path, fields) {
  const body = new FormData();
  for (const [name, values] of nonEmptyEntries(fields)) for (const value of [values].flat()) body.append(name, value);
  return (await request(path, { method: "POST", body })).json();
}

export async function download(path, body, name) {
  const href = URL.createObjectURL(await (await request(path, asJson(body))).blob());
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Wait until a job has ended, and call `showProgress` with each step. */
export async function finished(job, showProgress) {
  while (["waiting", "running"].includes(job.state)) {
    showProgress(job.step ? `${job.step}: ${job.done} of ${job.total}` : "Waiting for other changes");
    await new Promise((resolve) => setTimeout(resolve, 300));
    job = await get(`jobs/${job.id}`);
  }
  if (job.error) throw new Error(job.error);
  return job;
}

/** What a user can say about a file's values, and the `transform` that each answer sends. */
export const TRANSFORMS = { "find out from the files": null, raw: "arcsinh", "transformed already": "none" };
