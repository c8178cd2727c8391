/** The switch that keeps a crop of each item, and the panel that says how to train on them. */

import { call, complain, counted, safely } from "./common.js";

export function collecting(parts) {
  async function recount() {
    if (!parts.kept.open) return;
    const { labelled, collected, command } = await call("GET", "staff/kept");
    const photos = `${counted(labelled, "corrected photo")} and ${counted(collected, "collected photo")}`;
    parts.counts.textContent = `${photos}. This command trains on them and on the earlier crops:`;
    parts.command.textContent = command;
  }

  async function collect(fetchCrop) {
    if (!parts.collect.checked) return;
    try {
      await call("POST", "staff/collected", { body: await fetchCrop() });
      await recount();
    } catch (error) {
      parts.collect.checked = false;
      parts.stopped.textContent = `Collecting has stopped. ${error.message}`;
      complain(parts.stopped.textContent);
    }
  }

  parts.kept.ontoggle = safely(recount);
  parts.collect.checked = false; // Firefox keeps a switch as it was before a reload.
  parts.collect.onchange = safely(() => parts.stopped.replaceChildren());
  return { collect, recount };
}
