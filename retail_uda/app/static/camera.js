const CAMERA_PROBLEMS = {
  NotAllowedError: "The browser was not allowed to use the camera. Allow it in the address bar, then press Try again.",
  NotFoundError: "No camera was found. Plug one in and press Try again, or choose a photo instead.",
  NotReadableError: "Another program is using the camera. Close it, then press Try again.",
};
const LONGEST_CROP = 384;
const SMALLEST_AREA = 0.15;
const clamp = (value, lowest, highest) => Math.min(Math.max(value, lowest), highest);

/** One camera and one marked area for the whole page. The area is in shares of the frame, and this till keeps it. */
const camera = { views: [], area: JSON.parse(localStorage.getItem("till-area")) ?? { x: 0.22, y: 0.12, width: 0.56, height: 0.76 } };

async function openCamera() {
  let stream = null;
  let problem = "The browser allows a camera only on localhost or over https. Ask whoever set up this till.";
  if (navigator.mediaDevices) {
    try {
      stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment", width: { ideal: 1280 } } });
      stream.getVideoTracks()[0].onended = openCamera;
    } catch (error) {
      problem = CAMERA_PROBLEMS[error.name] ?? CAMERA_PROBLEMS.NotFoundError;
    }
  }
  camera.state = { stream, problem };
  camera.views.forEach((view) => view.refresh());
}

function moveArea(corner, from, right, down) {
  camera.area = corner
    ? { ...from, width: clamp(from.width + right, SMALLEST_AREA, 1 - from.x), height: clamp(from.height + down, SMALLEST_AREA, 1 - from.y) }
    : { ...from, x: clamp(from.x + right, 0, 1 - from.width), y: clamp(from.y + down, 0, 1 - from.height) };
  localStorage.setItem("till-area", JSON.stringify(camera.area));
  camera.views.forEach((view) => view.refresh());
}

/** Show the camera in `place`, unmirrored, with the area to drag and resize. */
till.camera = (place) => {
  const video = till.make("video", { autoplay: true, muted: true, playsInline: true });
  const handle = till.make("span", { className: "handle", title: "Drag to resize" });
  const marked = till.make("div", { className: "area", tabIndex: 0, title: "Drag to move" }, handle);
  const sentence = till.make("p", { role: "alert" });
  const trouble = till.make("div", { className: "trouble", hidden: true }, sentence, till.button("Try again", openCamera));
  const canvas = till.make("canvas");
  place.append(video, marked, trouble);

  marked.onpointerdown = (start) => {
    const [from, frame] = [camera.area, video.getBoundingClientRect()];
    marked.setPointerCapture(start.pointerId);
    marked.onpointermove = (now) =>
      moveArea(start.target === handle, from, (now.clientX - start.clientX) / frame.width, (now.clientY - start.clientY) / frame.height);
  };
  marked.onlostpointercapture = () => (marked.onpointermove = null);
  marked.onkeydown = (event) => {
    const step = { ArrowLeft: [-0.02, 0], ArrowRight: [0.02, 0], ArrowUp: [0, -0.02], ArrowDown: [0, 0.02] }[event.key];
    if (step) {
      event.preventDefault();
      moveArea(event.shiftKey, camera.area, ...step);
    }
  };

  const view = {
    refresh() {
      const { x, y, width, height } = camera.area;
      Object.assign(marked.style, { left: `${100 * x}%`, top: `${100 * y}%`, width: `${100 * width}%`, height: `${100 * height}%` });
      if (!camera.state) return;
      if (video.srcObject !== camera.state.stream) video.srcObject = camera.state.stream;
      sentence.textContent = camera.state.problem;
      trouble.hidden = Boolean(camera.state.stream);
      marked.hidden = !camera.state.stream;
    },
    /** The marked area of the newest frame as a JPEG, or null while there is nothing to see. */
    async grab() {
      if (!video.srcObject || !video.offsetParent || document.hidden) return null;
      if (video.paused) await video.play().catch(() => {});
      if (video.readyState < 2) return null;
      const { x, y, width, height } = camera.area;
      const size = [width * video.videoWidth, height * video.videoHeight];
      [canvas.width, canvas.height] = size.map((side) => Math.round(side * Math.min(1, LONGEST_CROP / Math.max(...size))));
      const context = canvas.getContext("2d", { willReadFrequently: true });
      context.imageSmoothingQuality = "medium";
      context.drawImage(video, x * video.videoWidth, y * video.videoHeight, ...size, 0, 0, canvas.width, canvas.height);
      // Not toBlob, which waits until the browser is idle.
      const bytes = atob(canvas.toDataURL("image/jpeg", 0.9).split(",")[1]);
      return new Blob([Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))], { type: "image/jpeg" });
    },
    /** The last grab as 12 x 12 grey values, to tell whether anything has changed. */
    glance() {
      const context = new OffscreenCanvas(12, 12).getContext("2d", { willReadFrequently: true });
      context.imageSmoothingQuality = "high";
      context.drawImage(canvas, 0, 0, 12, 12);
      return Array.from(context.getImageData(0, 0, 12, 12).data).filter((_, at) => at % 4 === 1);
    },
  };
  if (camera.views.push(view) === 1) openCamera();
  view.refresh();
  return view;
};
