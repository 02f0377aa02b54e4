"""A stand-in for Compute Engine's REST API. test_official_client.py holds it to Google's own client."""

import itertools
import re
import time
from datetime import datetime, timedelta, timezone

from tests.support.http import Server

PROJECT, ZONE, REGION = "shop-prod", "europe-west1-b", "europe-west1"
LINK = f"https://www.googleapis.com/compute/v1/projects/{PROJECT}"
READER, WRITER = "token-that-reads", "token-that-writes"
AGENT = "123456789@cloudservices.gserviceaccount.com"
BOOT = (
    "SeaBIOS (version 1.8.2-google)\r\n[    0.000000] Linux version 6.1.0-18-cloud-amd64\r\n"
    "[\x1b[0;32m  OK  \x1b[0m] Reached target multi-user.target - Multi-User System.\r\n"
)
PANIC = "[ 8231.447102] Kernel panic - not syncing: Fatal exception in interrupt\r\n"


def stamp(ago=0.0):
    return datetime.fromtimestamp(time.time() - ago, timezone(timedelta(hours=-8))).isoformat(timespec="milliseconds")


def place(location):
    return f"{'zones' if location[-1].isalpha() else 'regions'}/{location}"


def refusal(status, message):
    return status, {"error": {"code": status, "message": message, "errors": [{"message": message}]}}


class Compute(Server):
    """Changes are accepted at once, and take effect when the test calls `settle`."""

    def __init__(self):
        super().__init__(self.answer)
        self.things, self.members, self.consoles = {}, {}, {}
        self.page, self.unreachable, self.failure, self._work = 500, [], None, []
        self._ids = itertools.count(7_000_000_000_000_000_001)

    @property
    def settings(self):
        return {"url": f"{self.url}/compute/v1", "project": PROJECT, "token": READER, "actions": {"token": WRITER}}

    @property
    def writes(self):
        return [one for one in self.requests if one.method == "POST" and "listManaged" not in one.route]

    def _put(self, collection, location, name, **fields):
        path = f"{place(location)}/{collection}/{name}"
        scope = {"zone" if location[-1].isalpha() else "region": f"{LINK}/{place(location)}"}
        self.things[path] = {"name": name, "id": str(next(self._ids)), "selfLink": f"{LINK}/{path}", **scope, **fields}
        return self.things[path]

    def instance(self, name, *, status="RUNNING", console=BOOT, group=None, **fields):
        items = [{"key": "startup-script", "value": "export LICENCE=only-in-metadata"}]
        items += [{"key": "created-by", "value": group.replace(LINK, "projects/123456789")}] if group else []
        self.consoles[name] = console
        fields |= {"machineType": f"{LINK}/zones/{ZONE}/machineTypes/e2-small", "metadata": {"items": items}}
        return self._put("instances", ZONE, name, status=status, lastStartTimestamp=stamp(86400), **fields)

    def group(self, name, *health, location=ZONE, autoscaler=None, **fields):
        """With an instance for each state of health; None where there is no health check."""
        template = f"{LINK}/global/instanceTemplates/{name}-v1"
        fields = {"baseInstanceName": name, "instanceTemplate": template, "status": {"isStable": True}} | fields
        group = self._put("instanceGroupManagers", location, name, targetSize=len(health), **fields)
        if autoscaler:
            scaler = self._put("autoscalers", location, f"{name}-scaler", target=group["selfLink"], **autoscaler)
            group["status"]["autoscaler"] = scaler["selfLink"]
        self.members[name] = []
        for state in health:
            self._grow(group, state)
        return group

    def _grow(self, group, health):
        members = self.members[group["name"]]
        made = self.instance(f"{group['name']}-{len(members) + 1:04}", group=group["selfLink"])
        member = {"instance": made["selfLink"], "id": made["id"], "instanceStatus": "RUNNING", "currentAction": "NONE"}
        member["version"] = {"instanceTemplate": group["instanceTemplate"]}
        members.append(member | ({"instanceHealth": [{"detailedHealthState": health}]} if health else {}))

    def operation(self, kind, target, *, user="dana@shop.example", ago=60, **fields):
        location = target.removeprefix(LINK).split("/")[2]
        fields = {"operationType": kind, "targetLink": target, "user": user, "status": "DONE"} | fields
        return self._put("operations", location, f"operation-{next(self._ids)}", insertTime=stamp(ago), **fields)

    def settle(self):
        while self._work:
            self._work.pop(0)()

    def answer(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        path = request.route.removeprefix(f"/compute/v1/projects/{PROJECT}/")
        if token not in (READER, WRITER):
            return refusal(401, "Request had invalid authentication credentials.")
        if found := re.fullmatch(r"aggregated/(\w+)|(\w+/[\w-]+)/operations", path):
            partly = request.headers.get("X-Goog-Api-Version", "") >= "2026-09-01"
            if found[1] and self.unreachable and not partly:
                return refusal(503, "The service is currently unavailable.")
            return 200, self._listing(request, found[1] or "operations", found[2])
        target, verb = (path, "") if path in self.things else path.rpartition("/")[::2]
        if not (thing := self.things.get(target)):
            return refusal(404, f"The resource 'projects/{PROJECT}/{path}' was not found")
        match request.method, verb:
            case "GET", "":
                return 200, thing
            case "GET", "serialPort":
                text, start = self.consoles[thing["name"]], int(request.query.get("start", 0))
                start = max(len(text) + start, 0) if start < 0 else min(start, len(text))
                return 200, {"contents": text[start:], "start": str(start), "next": str(len(text))}
            case "POST", "listManagedInstances":
                members, more = self._page(request, self.members[thing["name"]])
                return 200, ({"managedInstances": members} if members else {}) | more
            case "POST", "reset" | "recreateInstances" | "resize":
                return self._change(request, thing, verb) if token == WRITER else refusal(403, "Required permission")
        return refusal(404, "Not Found")

    def _page(self, request, items):
        first = int(request.query.get("pageToken", 0))
        return items[first : first + self.page], (
            {"nextPageToken": str(first + self.page)} if first + self.page < len(items) else {}
        )

    def _listing(self, request, collection, only):
        found = [(path, one) for path, one in self.things.items() if f"{only or ''}/{collection}/" in path]
        if condition := re.fullmatch(r'(\w+) ([=>]) "(.*)"', request.query.get("filter", "")):
            key, sign, value = condition.groups()
            found = [(path, one) for path, one in found if (one.get(key) == value if sign == "=" else one[key] > value)]
        found, more = self._page(request, found)
        if only:
            return ({"items": [one for _, one in found]} if found else {}) | more
        scopes = {"zones/us-east1-b": {"warning": {"code": "NO_RESULTS_ON_PAGE", "message": "There are no results"}}}
        for path, one in found:
            scopes.setdefault(path.partition(f"/{collection}/")[0], {collection: []})[collection].append(one)
        return {"items": scopes} | more | ({"unreachables": self.unreachable} if self.unreachable else {})

    def _change(self, request, thing, verb):
        fields = {"user": "rootcall@shop-prod.iam.gserviceaccount.com", "clientOperationId": request.query["requestId"]}
        if self.failure:
            return 200, self.operation(verb, thing["selfLink"], ago=0, error={"errors": [self.failure]}, **fields)
        name = thing["name"]
        if verb == "reset":
            self._work.append(lambda: self._reboot(thing))
        elif verb == "resize":
            thing["targetSize"] = size = int(request.query["size"])
            del self.members[name][size:]
            self._work += [lambda: self._grow(thing, "HEALTHY")] * (size - len(self.members[name]))
        else:
            (member,) = [one for one in self.members[name] if one["instance"] in request.json["instances"]]
            member["currentAction"] = "RECREATING"
            self._work.append(lambda: self._rebuild(thing, member))
        return 200, self.operation(verb, thing["selfLink"], ago=0, **fields) | {"status": "RUNNING"}

    def _reboot(self, instance):
        self.consoles[instance["name"]] += BOOT
        for member in itertools.chain(*self.members.values()):
            if member["instance"] == instance["selfLink"] and "instanceHealth" in member:
                member["instanceHealth"] = [{"detailedHealthState": "HEALTHY"}]

    def _rebuild(self, group, member):
        made = self.instance(member["instance"].rpartition("/")[2], group=group["selfLink"])
        made["lastStartTimestamp"] = stamp()
        member |= {"id": made["id"], "currentAction": "NONE", "instanceHealth": [{"detailedHealthState": "HEALTHY"}]}
