# What was approved or learned, and not written by the user, is limited to HTTPS and kept from drop sites.
package outgate

import rego.v1

proposed if input.grant.origin == "proposed"

deny contains sprintf("approvals are for port 443, not %d", [input.port]) if {
	proposed
	input.port != 443
}

deny contains sprintf("%s takes uploads from anyone", [input.host]) if {
	proposed
	some pattern in ["{paste,drop}.example.net", "**.tunnel.example.net"]
	glob.match(pattern, ["."], input.host)
}
