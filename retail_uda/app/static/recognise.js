const FRAME_MILLISECONDS = 100;
const COLLECT_MILLISECONDS = 1000;
const BACKGROUND_MILLISECONDS = 6000;
const FRAMES_TO_CHANGE = { accepted: 2, unsure: 4, unknown: 4, empty: 3 };
const difference = (one, other) => one.reduce((sum, value, at) => sum + Math.abs(value - other[at]), 0) / one.length;

/** Tells an empty counter from an unknown product: it is plain, or has looked the same for a while. */
function emptiness() {
  let [background, still, since] = [null, null, 0];
  return (glance, unknown) => {
    if (!unknown || !still || difference(glance, still) > 4) [still, since] = [glance, performance.now()];
    if (performance.now() - since > BACKGROUND_MILLISECONDS) background = glance;
    const mean = glance.reduce((sum, value) => sum + value) / glance.length;
    const plain = difference(glance, glance.map(() => mean)) < 6;
    return unknown && (plain || (background !== null && difference(glance, background) < 8));
  };
}

till.recognise = (panel) => {
  const { make, button } = till;
  const parts = till.parts(panel);
  const view = till.camera(parts.camera);
  const safely = (action) => till.reporting(parts.problem, action);
  const isEmpty = emptiness();
  // `crop` is the photo that the answer on the screen belongs to. While `held`, the camera does not replace it.
  let [shown, crop, held, turn] = [{ status: "empty" }, null, false, 0];

  const tile = (product) => {
    const choice = button(till.picture(product.product), safely(() => save(product)), "tile");
    choice.append(make("span", {}, product.name));
    return choice;
  };

  function show(result) {
    shown = result;
    const title = (text) => make("h2", {}, text);
    const details = Object.entries(result.details ?? {}).filter(([, value]) => value);
    const content = {
      empty: () => [title("Hold a product in the frame")],
      accepted: () => [
        till.picture(result.product),
        title(result.name),
        make("p", { className: "hint" }, details.map(([column, value]) => `${column}: ${value}`).join(" · ")),
        button("Wrong product?", safely(choose)),
      ],
      unsure: () => [
        title("Which one is it?"),
        make("div", { className: "tiles" }, ...result.candidates.map(tile)),
        button("None of these", safely(choose)),
      ],
      unknown: () => [
        title("This product is not known"),
        make("div", { className: "row" }, button("Add it", () => till.addProduct(crop), "main"), button("Find it in the range", safely(choose))),
      ],
    };
    parts.answer.dataset.status = result.status;
    parts.answer.replaceChildren(...content[result.status]());
  }

  function hold(photo) {
    [held, crop, turn] = [photo !== null, photo, turn + 1];
    URL.revokeObjectURL(parts.photo.src);
    if (held) parts.photo.src = URL.createObjectURL(photo);
    parts.still.hidden = parts.back.hidden = !held;
    parts.camera.hidden = parts.hint.hidden = held;
    if (!held) show({ status: "empty" });
  }

  async function choose() {
    const likely = (shown.candidates ?? []).map((candidate) => candidate.product);
    const rank = ({ product }) => (likely.includes(product) ? likely.indexOf(product) : likely.length);
    hold(crop);
    const products = (await till.call("GET", "v1/products")).sort((one, other) => rank(one) - rank(other));
    const tiles = make("div", { className: "tiles" });
    const search = make("input", { type: "search", placeholder: "Search by name or number", ariaLabel: "Search" });
    search.oninput = () => tiles.replaceChildren(...till.matching(products, search.value).slice(0, 6).map(tile));
    search.oninput();
    parts.answer.dataset.status = "unsure";
    parts.answer.replaceChildren(make("h2", {}, "Tap the right product"), search, tiles);
  }

  async function save(product) {
    const path = `staff/labelled/${till.inPath(product.product)}`;
    const name = await till.call("POST", path, crop);
    const undo = safely(async () => {
      await till.call("DELETE", `${path}/${name}`);
      parts.saved.replaceChildren("The photo was deleted again.");
      await countKept();
    });
    parts.saved.replaceChildren(make("span", {}, `Saved as a photo of ${product.name}.`), button("Undo", undo));
    if (held) hold(null);
    await countKept();
  }

  async function countKept() {
    const kept = await till.call("GET", "staff/kept");
    parts.counts.textContent = `${kept.labelled} corrected and ${kept.collected} collected. This command trains on them:`;
    parts.command.textContent = kept.command;
  }

  const answerPhoto = safely(async (photo) => {
    hold(photo);
    const asked = turn;
    try {
      const result = await till.call("POST", "v1/classify", photo);
      if (asked === turn) show(result);
    } catch (error) {
      if (asked === turn) hold(null);
      throw error;
    }
  });

  let [pending, streak, collectedAt] = ["", 0, 0];
  const keyOf = ({ status, product }) => (status === "accepted" || status === "unsure" ? `${status} ${product}` : status);

  /** The answer changes only when several frames in a row agree on a new one. */
  function steady(result, photo) {
    const offered = shown.status === "unsure" && shown.candidates.some(({ product }) => product === result.product);
    const sameItem = result.status === "unsure" && (offered || (shown.status === "accepted" && shown.product === result.product));
    const same = sameItem || keyOf(result) === keyOf(shown);
    // Frames that disagree among themselves still end an answer that none of them gives.
    const key = result.status === "accepted" ? keyOf(result) : "other";
    [streak, pending] = [same ? 0 : key === pending ? streak + 1 : 1, key];
    if (streak >= FRAMES_TO_CHANGE[result.status]) show(result);
    if (same || shown === result) [crop, streak] = [photo, 0];
  }

  async function answerFrame() {
    const [photo, asked, began] = [held ? null : await view.grab(), turn, performance.now()];
    if (!photo) return;
    const result = await till.call("POST", "v1/classify", photo);
    if (asked !== turn) return;
    steady(isEmpty(view.glance(), result.status === "unknown") ? { status: "empty" } : result, photo);
    window.dispatchEvent(new CustomEvent("till-answer", { detail: performance.now() - began }));
    if (parts.collect.checked && result.status !== "unknown" && began - collectedAt > COLLECT_MILLISECONDS) {
      collectedAt = began;
      if ((await till.call("POST", "staff/collected", photo)) === "full") {
        parts.collect.checked = false;
        parts.saved.replaceChildren("Collecting has stopped, because the folder of collected photos is full.");
      }
    }
  }

  /** One frame at a time, and always the newest, so that no queue can build up. */
  async function watch() {
    for (let failure = ""; ; ) {
      const pause = new Promise((resolve) => setTimeout(resolve, failure ? 1000 : FRAME_MILLISECONDS));
      try {
        await answerFrame();
        if (parts.problem.textContent === failure) parts.problem.textContent = "";
        failure = "";
      } catch (error) {
        parts.problem.textContent = failure = error.message;
        show({ status: "empty" });
      }
      await pause;
    }
  }

  parts.back.onclick = () => hold(null);
  parts.kept.ontoggle = safely(countKept);
  parts.file.onchange = () => {
    if (parts.file.files.length) answerPhoto(parts.file.files[0]);
    parts.file.value = "";
  };
  document.addEventListener("paste", ({ clipboardData }) => {
    if (panel.offsetParent && clipboardData.files.length) answerPhoto(clipboardData.files[0]);
  });
  safely(async () => {
    for (const { product, name } of (await till.call("GET", "v1/products")).slice(0, 6)) {
      const picture = till.picture(product);
      const example = button(picture, safely(async () => answerPhoto(await (await fetch(picture.src)).blob())));
      parts.examples.append(Object.assign(example, { title: name, ariaLabel: `Example: ${name}` }));
    }
  })();
  show(shown);
  watch();
};
