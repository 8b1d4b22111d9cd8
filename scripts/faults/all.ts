import { feed } from "./feed.ts"
import { reopening } from "./reopening.ts"
import { requests } from "./requests.ts"
import { servers } from "./servers.ts"
import { sharing } from "./sharing.ts"
import { stops } from "./stops.ts"
import { storage } from "./storage.ts"

export const SCENARIOS = [...storage, ...feed, ...requests, ...servers, ...stops, ...sharing, ...reopening]
