/** Sending a folder of test photos. Gradio's Evaluate button reads `window.uploadToken`. */

import { call, counted, partsOf, safely, whenShown } from "./common.js";

const PHOTO_NAME = /\.(jpe?g?|jfif|mpo|png|bmp|gif|webp|tiff?|avif|hei[cf])$/i;
const HIDDEN_NAME = /(^|\/)(\.|__MACOSX\/|@eaDir\/)/;
const nameOf = (file) => file.webkitRelativePath.replace(/^[^/]*\//, "");

export function start(panel, trigger) {
  const parts = partsOf(panel);
  const instruction = parts.state.textContent;
  let upload = null;

  function drop() {
    if (upload?.token) call("DELETE", `staff/uploads/${upload.token}`, { keepalive: true }).catch(() => {});
    [upload, window.uploadToken, parts.state.textContent] = [null, "", instruction];
  }

  /** It stops once another folder has taken the place of `own`. */
  async function send(own, name, photos) {
    const size = photos.reduce((sum, photo) => sum + photo.size, 0);
    own.token = await call("POST", "staff/uploads", { query: { name, files: photos.length, size } });
    for (const [done, photo] of photos.entries()) {
      if (own !== upload) return;
      parts.state.textContent = `Sending photo ${done + 1} of ${photos.length} from “${name}”…`;
      await call("PUT", `staff/uploads/${own.token}`, { query: { name: nameOf(photo) }, body: photo });
    }
    if (own !== upload) return;
    // Only now, because part of a folder must not be scored as if it were the whole.
    window.uploadToken = own.token;
    parts.state.textContent = `“${name}” is ready, with ${counted(photos.length, "photo")}. Press Evaluate.`;
    trigger("upload");
  }

  parts.folder.onchange = safely(async () => {
    const photos = [...parts.folder.files].filter(
      (file) => PHOTO_NAME.test(file.name) && !HIDDEN_NAME.test(nameOf(file)),
    );
    parts.folder.value = "";
    drop();
    trigger("upload");
    if (!photos.length) throw new Error("There are no photos in that folder.");
    const own = {};
    upload = own;
    await send(own, photos[0].webkitRelativePath.split("/")[0], photos).catch((error) => {
      if (own !== upload) return;
      drop();
      throw error;
    });
  });
  addEventListener("pagehide", drop);
  whenShown(panel, () => {}); // So that its messages end with the tab.
}
