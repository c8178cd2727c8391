const MOST_SHOTS = 5;
const MOST_LISTED = 50;

till.products = (panel) => {
  const { make, button } = till;
  const parts = till.parts(panel);
  const view = till.camera(parts.camera);
  const safely = (action) => till.reporting(parts.problem, action);
  let [products, shots] = [[], []];

  function list() {
    const found = till.matching(products, parts.search.value);
    const more = found.length > MOST_LISTED ? ` Search to see more than the first ${MOST_LISTED}.` : "";
    parts.count.textContent = `${found.length} of ${products.length} products.${more}`;
    parts.range.replaceChildren(
      ...found.slice(0, MOST_LISTED).map((product) => {
        const text = make("span", {}, make("b", {}, product.name), make("small", {}, product.product === product.name ? "" : product.product));
        return make("li", {}, till.picture(product.product), text, button("Remove", () => confirmRemoval(product)));
      }),
    );
  }

  async function refresh() {
    products = await till.call("GET", "v1/products");
    products.sort((one, other) => one.name.localeCompare(other.name));
    list();
  }

  function confirmRemoval(product) {
    parts.question.textContent = `Remove ${product.name}?`;
    parts.confirm.returnValue = "";
    parts.confirm.onclose = safely(async () => {
      if (parts.confirm.returnValue !== "remove") return;
      await till.call("DELETE", till.productPath(product.product));
      parts.done.textContent = `${product.name} was removed.`;
      await refresh();
    });
    parts.confirm.showModal();
  }

  function keep(photos) {
    parts.shots.querySelectorAll("img").forEach((image) => URL.revokeObjectURL(image.src));
    shots = photos.slice(-MOST_SHOTS);
    const thumbnail = (shot) => button(make("img", { src: URL.createObjectURL(shot), alt: "Photo" }), () => keep(shots.filter((other) => other !== shot)));
    parts.shots.replaceChildren(...shots.map((shot) => Object.assign(thumbnail(shot), { title: "Tap to discard" })));
  }

  /** Says what was done. Where the server has a doubt, staff take its offer, insist, or leave it. */
  async function enrol(product, query, form) {
    try {
      const added = await till.call("POST", `${till.productPath(product)}?${new URLSearchParams(query)}`, form);
      return `${added.name} was added. The tills recognise it from now on.`;
    } catch (doubt) {
      if (doubt.status !== 409) throw doubt;
      if (doubt.offer && confirm(`${doubt.message}\n\nPress OK to do that.`)) {
        if (doubt.offer === "add") return enrol(doubt.existing, { confirm: true }, form);
        const restored = await till.call("PATCH", till.productPath(doubt.existing), new Blob(['{"removed": false}'], { type: "application/json" }));
        return `${restored.name} is on sale again.`;
      }
      if (!confirm(`${doubt.message}\n\nAdd ${query.name} all the same?`)) throw doubt;
      return enrol(product, { ...query, confirm: true }, form);
    }
  }

  async function add() {
    const [name, number] = [parts.name.value.trim(), parts.number.value.trim()];
    if (!shots.length) throw new Error("Take at least one photo of the product first.");
    if (!name) throw new Error("Type the product's name first.");
    await refresh();
    const taken = products.find(({ product }) => product === number);
    if (taken && taken.name !== name) throw new Error(`The number ${number} belongs to ${taken.name}. Use another number.`);
    // The same name again means more photos of that product.
    const product = number || products.find((known) => known.name === name)?.product || `new-${Date.now().toString(36)}`;
    const form = new FormData();
    shots.forEach((shot) => form.append("photos", shot));
    parts.done.textContent = await enrol(product, { name }, form);
    parts.name.value = parts.number.value = "";
    keep([]);
    await refresh();
  }

  parts.search.oninput = list;
  parts.shoot.onclick = safely(async () => {
    const shot = await view.grab();
    if (!shot) throw new Error("The camera shows nothing yet. Choose photos instead.");
    keep([...shots, shot]);
  });
  parts.files.onchange = () => {
    keep([...shots, ...parts.files.files]);
    parts.files.value = "";
  };
  parts.add.onclick = safely(async () => {
    parts.add.disabled = true;
    await add().finally(() => (parts.add.disabled = false));
  });
  till.addProduct = (photo) => {
    keep([photo]);
    [...document.querySelectorAll("button[role=tab]")].find((tab) => tab.textContent.trim() === "Products").click();
  };
  // Another till may have changed the range since this tab was last open.
  new IntersectionObserver((changes) => changes.at(-1).isIntersecting && safely(refresh)()).observe(panel);
};
