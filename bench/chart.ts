/** Draws the codec benchmark's output, read from standard input, as an SVG of speed against the best named peer. */

import { readFileSync } from "node:fs";

const COLOURS = ["#2a6fb0", "#d9822b"];
const [LEFT, TOP, PLOT_WIDTH, ROW_HEIGHT, BAR_HEIGHT] = [210, 62, 460, 32, 12];

/** For each runtime, each row's multiple. */
const runs = readFileSync(0, "utf8").split("MB/s on ").slice(1).map((text) => {
  const [header, ...rows] = text.split("\n").filter((line) => line.startsWith("│"))
    .map((line) => line.split("│").slice(1, -1).map((cell) => cell.trim().replaceAll('"', "")));
  const column = header.indexOf("× named");
  return {
    runtime: text.split(",")[0].replace("/", " "),
    rows: new Map(rows.map((row) => [row[0], parseFloat(row[column])])),
  };
});
if (runs.length === 0) throw new Error("Cannot draw: the input holds no table from `deno task bench`");

const names = [...runs[0].rows.keys()];
const most = Math.ceil(Math.max(...runs.flatMap(({ rows }) => [...rows.values()])));
const x = (multiple: number): number => Math.round(LEFT + multiple / most * PLOT_WIDTH);
const bottom = TOP + names.length * ROW_HEIGHT;

const axis = Array.from(
  { length: most + 1 },
  (_, tick) =>
    `<path d="M${x(tick)} ${TOP - 4}V${bottom}" stroke="${tick === 1 ? "#444" : "#ddd"}"/>` +
    `<text x="${x(tick)}" y="${bottom + 16}" text-anchor="middle">${tick}×</text>`,
);
const labels = names.map((name, row) =>
  `<text x="${LEFT - 8}" y="${TOP + row * ROW_HEIGHT + 16}" text-anchor="end">${name}</text>`
);
const bars = runs.flatMap(({ runtime, rows }, run) => [
  `<text x="${LEFT + run * 110}" y="46" fill="${COLOURS[run]}" font-weight="bold">${runtime}</text>`,
  ...names.map((name, row) => {
    const [multiple, y] = [rows.get(name)!, TOP + row * ROW_HEIGHT + run * (BAR_HEIGHT + 1)];
    return `<rect x="${LEFT}" y="${y}" width="${x(multiple) - LEFT}" height="${BAR_HEIGHT}" fill="${COLOURS[run]}"/>` +
      `<text x="${x(multiple) + 4}" y="${y + 10}" font-size="11">${multiple.toFixed(1)}</text>`;
  }),
]);

console.log([
  `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="${
    bottom + 28
  }" font-family="sans-serif" font-size="12">`,
  `<rect width="100%" height="100%" fill="#fff"/>`,
  `<text x="16" y="22" font-size="14">Codec speed, as a multiple of the fastest peer that gives named objects</text>`,
  ...axis,
  ...labels,
  ...bars,
  "</svg>",
].join("\n"));
