//! The benchmark's ratios as bars, in SVG.

use std::fmt::Write;

use super::table::Row;

const ROW: usize = 20;
/// Where the bars start, and how long a ratio of one is.
const LEFT: f64 = 560.0;
const UNIT: f64 = 90.0;

pub fn draw(rows: &[Row]) -> String {
    let bars: Vec<_> = rows.iter().filter_map(|row| Some((row, row.cost()?))).collect();
    let (height, one) = ((bars.len() + 2) * ROW, LEFT + UNIT);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 900 {height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='18' font-weight='bold'>outgate's cost as a multiple of its peer's. Shorter is better; orange misses its target.</text>\n"
    );
    for (number, (row, cost)) in bars.into_iter().enumerate() {
        let (y, width) = ((number + 2) * ROW, (cost * UNIT).clamp(1.0, 3.0 * UNIT));
        let (label, fill) =
            (row.label.replace('`', ""), if row.is_met() == Some(false) { "#d9822b" } else { "#3572a5" });
        let _ = writeln!(
            svg,
            "<text x='{}' y='{y}' text-anchor='end'>{label}, against {}</text>\
             <rect x='{LEFT}' y='{}' width='{width:.0}' height='14' fill='{fill}'/><text x='{:.0}' y='{y}'>{cost:.2}</text>",
            LEFT - 8.0,
            row.baseline.name(),
            y - 11,
            (LEFT + width).max(one) + 6.0,
        );
    }
    svg + &format!("<path d='M{one} 26V{}' stroke='black' stroke-dasharray='3'/>\n</svg>\n", height - 12)
}
