# The kinds of venue in each of the 7 classes. A venue's name is compared with every phrase, in any language.
Community: >-
  school, elementary school, high school, kindergarten, university, college, faculty, campus, classroom, lecture hall,
  laboratory, institute, academy, language school, dormitory, library, office, company, corporate headquarters,
  office building, coworking space, agency, meeting room, conference center, factory, warehouse, government office,
  city hall, ministry, courthouse, embassy, police station, fire station, post office, military base, radio station,
  church, cathedral, mosque, synagogue, temple, shrine, place of worship, community center, charity, association,
  hospital, clinic, doctor, dentist, home, house, apartment, apartment building, residence, housing estate
Entertainment: >-
  cinema, movie theater, theatre, opera house, concert hall, music venue, jazz club, comedy club, performing arts center,
  dance studio, museum, art museum, history museum, science museum, art gallery, exhibition, public art, planetarium,
  aquarium, zoo, amusement park, water park, roller coaster, circus, festival, casino, video arcade, bowling alley,
  billiards hall, escape room, miniature golf, stadium, arena, racetrack
Food: >-
  restaurant, cafe, coffee shop, tea house, bubble tea, juice bar, bakery, pastry shop, cake shop, donut shop,
  bagel shop, dessert, ice cream, frozen yogurt, fast food, food court, food truck, street food, food stall, snack,
  canteen, diner, bistro, deli, grill, kitchen, buffet, breakfast, pizza, burger, sandwich, fried chicken, steakhouse,
  barbecue, seafood, sushi, ramen, noodles, dumplings, soup, rice, meatballs, kebab, tacos, curry, salad, pancakes,
  italian restaurant, french restaurant, mexican restaurant, chinese restaurant, japanese restaurant, thai restaurant,
  indian restaurant, korean restaurant, vegetarian restaurant
Nightlife: >-
  bar, pub, irish pub, tavern, saloon, cocktail bar, wine bar, whisky bar, sports bar, dive bar, gay bar, rooftop bar,
  lounge, hookah lounge, beer garden, beer hall, taproom, brewery, speakeasy, nightclub, disco, karaoke, strip club
Outdoors: >-
  park, city park, national park, nature reserve, garden, botanical garden, playground, dog park, plaza, town square,
  fountain, monument, statue, memorial, landmark, castle, lighthouse, bridge, cemetery, viewpoint, beach, lake, river,
  waterfall, hot spring, island, mountain, hill, forest, hiking trail, campground, farm, marina, sports field,
  soccer field, basketball court, tennis court, golf course, swimming pool, skate park, ski area, neighborhood, village
Shopping: >-
  shop, store, shopping mall, department store, supermarket, grocery store, convenience store, market, farmers market,
  outlet store, boutique, clothing store, shoe store, jewelry store, cosmetics store, electronics store, computer store,
  mobile phone shop, bookstore, record store, toy store, gift shop, stationery, florist, furniture store,
  hardware store, sporting goods, bicycle shop, pet store, liquor store, butcher, thrift store, antique shop, pharmacy,
  optician, bank, ATM, insurance, hair salon, barber, beauty salon, nail salon, spa, massage, tattoo studio, gym,
  fitness center, yoga studio, laundry, dry cleaner, tailor, print shop, photo studio, internet cafe, gas station,
  car dealer, car repair, motorcycle shop, car wash
Travel: >-
  airport, airport terminal, airport gate, airport lounge, airline, flight, train station, railway platform, train,
  subway station, metro line, tram stop, bus station, bus stop, bus line, shuttle, taxi stand, ferry terminal, pier,
  cruise ship, car rental, travel agency, tourist information, hotel, motel, hostel, inn, guest house, resort,
  bed and breakfast, highway, road, street, intersection, tunnel, toll gate, rest area
