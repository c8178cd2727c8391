/** The Today tab: how often each till rang up, asked and was corrected. */

import { call, counted, hint, make, partsOf, percent, picture, whenShown } from "./common.js";

const REFRESH_MILLISECONDS = 10000;
const OUTCOMES = { rung_up: "Rung up", asked: "Asked", unknown: "Not known", corrected: "Corrected" };

const share = (shares, outcome) => (shares.items ? percent(shares[outcome]) : "–");
const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));

function table(tills) {
  const lines = Object.entries(tills).map(([name, own]) =>
    line("td", [name, own.items.toLocaleString("en"), ...Object.keys(OUTCOMES).map((outcome) => share(own, outcome))]),
  );
  if (!lines.length) return hint("No till has seen an item yet.");
  return make("table", {}, line("th", ["Till", "Items", ...Object.values(OUTCOMES)]), ...lines);
}

function corrected({ product, name, times, taken_for }) {
  const [often, mostly] = times === 1 ? ["once", ""] : [counted(times, "time"), "most often "];
  const remark = `Corrected ${often}${taken_for && `, ${mostly}from ${taken_for}`}`;
  return make("li", {}, picture(product), make("span", {}, make("b", {}, name), make("small", {}, remark)));
}

export function start(panel) {
  const parts = partsOf(panel);

  async function refresh() {
    const [today, health] = await Promise.all([call("GET", "v1/today"), call("GET", "healthz")]);
    const since = new Date(1000 * today.since).toLocaleTimeString([], { timeStyle: "short" });
    const figures = Object.entries(OUTCOMES).map(([outcome, label]) =>
      make("p", {}, make("b", {}, share(today.total, outcome)), label),
    );
    parts.title.textContent = `${counted(today.total.items, "item")} since ${since}`;
    parts.total.replaceChildren(...figures);
    parts.tills.replaceChildren(table(today.tills));
    parts.corrected.replaceChildren(...today.most_corrected.map(corrected));
    if (!today.most_corrected.length) parts.corrected.append(make("li", {}, hint("Nothing has been corrected.")));
    parts.problems.textContent = [...health.problems, health.reload_error].filter(Boolean).join(" ");
    parts.model.textContent = `Model ${today.model}`;
  }

  async function keepFresh() {
    try {
      if (panel.offsetParent) await refresh();
    } catch (error) {
      parts.problems.textContent = error.message;
    }
  }

  whenShown(panel, keepFresh);
  setInterval(keepFresh, REFRESH_MILLISECONDS);
}
