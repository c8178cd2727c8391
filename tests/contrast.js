/** The lowest contrast of any text on show, by WCAG's formula, with that text. */

const pen = document.createElement("canvas").getContext("2d", { willReadFrequently: true });

/** Of some colours, each painted over the one before. */
function luminance(colours) {
  for (const colour of ["white", ...colours]) {
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
  }
  const linear = (level) => (level <= 10 ? level / 255 / 12.92 : ((level / 255 + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = Array.from(pen.getImageData(0, 0, 1, 1).data, linear);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

const groundsOf = (element) =>
  element ? [...groundsOf(element.parentElement), getComputedStyle(element).backgroundColor] : [];

function contrastOf(element) {
  const grounds = groundsOf(element);
  const { color } = getComputedStyle(element, element.placeholder && !element.value ? "::placeholder" : null);
  const both = [luminance(grounds) + 0.05, luminance([...grounds, color]) + 0.05];
  return Math.max(...both) / Math.min(...both);
}

const textOf = (element) =>
  element.placeholder ||
  [...element.childNodes].map((node) => (node.nodeType === Node.TEXT_NODE ? node.data : "")).join("");

window.faintestText = () =>
  [...document.body.querySelectorAll("*")]
    .filter((element) => textOf(element).trim() && element.checkVisibility({ visibilityProperty: true }))
    .map((element) => [contrastOf(element), textOf(element)])
    .sort(([one], [other]) => one - other)[0];
