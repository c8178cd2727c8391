const PHOTO_NAME = /\.(jpe?g?|jfif|mpo|png|bmp|gif|webp|tiff?|avif|hei[cf])$/i;
const HIDDEN_NAME = /(^|\/)(\.|__MACOSX\/|@eaDir\/)/;

till.upload = (panel, trigger) => {
  const parts = till.parts(panel);
  const drop = () => {
    if (till.uploadToken) fetch(`staff/uploads/${till.uploadToken}`, { method: "DELETE", keepalive: true });
    till.uploadToken = "";
  };
  addEventListener("pagehide", drop);

  parts.folder.onchange = till.reporting(parts.problem, async () => {
    const nameOf = (file) => file.webkitRelativePath.replace(/^[^/]*\//, "");
    const photos = [...parts.folder.files].filter((file) => PHOTO_NAME.test(file.name) && !HIDDEN_NAME.test(nameOf(file)));
    parts.folder.value = "";
    if (!photos.length) throw new Error("There are no photos in that folder.");
    drop();
    const token = await till.call("POST", "staff/uploads");
    try {
      for (const [done, photo] of photos.entries()) {
        parts.state.textContent = `Sending photo ${done + 1} of ${photos.length}…`;
        await till.call("PUT", `staff/uploads/${token}?${new URLSearchParams({ name: nameOf(photo) })}`, photo);
      }
    } catch (error) {
      // Part of a folder must not be scored as if it were the whole.
      parts.state.textContent = "";
      await till.call("DELETE", `staff/uploads/${token}`);
      throw error;
    }
    till.uploadToken = token;
    parts.state.textContent = `${photos.length} photos are ready. Press Evaluate.`;
    trigger("upload");
  });
};
