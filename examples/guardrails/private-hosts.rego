# Declared hosts may be private only under corp.example.com.
package outgate

deny contains "private addresses are only for hosts under corp.example.com" if {
	input.address.class == "private"
	not endswith(input.host, ".corp.example.com")
}
