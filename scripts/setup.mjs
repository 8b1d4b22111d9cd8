// Lets every `npm run` work in a fresh clone: installs the dependencies if they are missing, and builds.
import { execSync } from "node:child_process"
import { existsSync } from "node:fs"

const installed = existsSync(new URL("../node_modules/.package-lock.json", import.meta.url))
// Installing builds too. The output goes to stderr, since some scripts print JSON.
execSync(installed ? "npm run --silent build" : "npm ci --no-audit --no-fund", { stdio: ["ignore", 2, 2] })
