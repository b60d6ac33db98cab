// load_page.mjs URL: prints a page's text, as Chromium shows it through Playwright.

import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
try {
  const page = await browser.newPage();
  await page.goto(process.argv[2]);
  console.log(await page.textContent("body"));
} finally {
  await browser.close();
}
