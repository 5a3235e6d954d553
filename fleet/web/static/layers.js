// What charts show besides their lines: marks, limits and the waterfall's colours.
const SHAPES = { warning: "▲", critical: "◆" };
const TONES = { warning: "amber", critical: "red", plain: "quiet" };
// From dark to bright, so that the order holds in grey and for the colour-blind.
const RAMP = [[16, 12, 48], [40, 70, 140], [30, 150, 140], [140, 210, 70], [255, 240, 110]];

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function rule(context, tone, [x1, y1], [x2, y2]) {
  context.strokeStyle = context.fillStyle = colour(TONES[tone]);
  context.beginPath();
  context.moveTo(x1, y1);
  context.lineTo(x2, y2);
  context.stroke();
}

export function drawMarks(plot, { marks, limits }, font) {
  const { ctx: context, bbox } = plot;
  const [right, bottom, pixel] = [bbox.left + bbox.width, bbox.top + bbox.height, uPlot.pxRatio];
  context.save();
  context.font = font.replace("12px", `${12 * pixel}px`);
  Object.assign(context, { lineWidth: pixel, textAlign: "center", textBaseline: "bottom" });
  context.setLineDash([3 * pixel, 3 * pixel]);
  let free = 0; // a label that would run into the one before is left out until the user zooms in
  for (const [at, label, tone] of marks.toSorted((a, b) => a[0] - b[0])) {
    const x = plot.valToPos(at, "x", true);
    if (x < bbox.left || x > right + pixel) continue;
    rule(context, tone, [x, bbox.top], [x, bottom]);
    const half = context.measureText(label).width / 2;
    if (!SHAPES[tone] && x - half < free) continue;
    context.fillText(SHAPES[tone] ?? label, x, bbox.top - pixel);
    free = SHAPES[tone] ? free : x + half + 4 * pixel;
  }
  context.textAlign = "left";
  for (const [at, label, tone] of limits) {
    const y = plot.valToPos(at, "y", true);
    rule(context, tone, [bbox.left, y], [right, y]);
    context.fillText(`${SHAPES[tone]} ${label}`, bbox.left + 4 * pixel, y - 2 * pixel);
  }
  context.restore();
}

function shade(share) {
  const place = Math.min(Math.max(share, 0), 0.999) * (RAMP.length - 1);
  const [from, to] = RAMP.slice(Math.floor(place));
  return from.map((value, part) => value + (to[part] - value) * (place % 1));
}

export function drawWaterfall(plot, rows, [low, high]) {
  const { ctx: context, bbox } = plot;
  const image = new ImageData(rows[0].length, rows.length);
  rows.toReversed().flat().forEach((level, at) => level === null || image.data.set([...shade((level - low) / (high - low)), 255], 4 * at));
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  const xs = plot.data[0];
  const half = (xs[1] - xs[0]) / 2;
  const [left, right] = [xs[0] - half, xs.at(-1) + half].map((x) => plot.valToPos(x, "x", true));
  context.save();
  context.beginPath();
  context.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  context.clip();
  context.imageSmoothingEnabled = false;
  context.drawImage(canvas, left, bbox.top, right - left, bbox.height);
  context.restore();
}

export function readWaterfall(plot, rows, column, describe) {
  const row = Math.floor(plot.posToVal(plot.cursor.top, "y"));
  return rows[row]?.[column] == null ? "–" : describe(row, rows[row][column]);
}
